name: A run on an Intel GPU, or a bug
description: Tell us how it went, whether it passed or not
body:
  - type: textarea
    id: report
    attributes:
      label: The file of cze report
      description: >-
        On the GPU node, source oneAPI's setvars.sh and run `cze report`. Then drag `cze-report.txt` into this box.
        It leaves out your user name, host name and home path.
    validations:
      required: true
  - type: textarea
    id: what-happened
    attributes:
      label: What you ran, and what happened
      description: If a Celerity program went wrong or was slow, say whether it does the same with `CZE_BACKEND=off`.
