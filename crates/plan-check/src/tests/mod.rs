mod plan;
mod policy;
mod sequence;
mod states;
