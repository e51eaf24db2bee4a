//! Small programs in the disassembler's syntax. Real kernels run in the tests on Intel's driver.

use super::instruction::Type;
use super::*;
use crate::model::A770;

struct Bench {
    thread: Thread,
    space: AddressSpace,
    bases: Bases,
    counts: Counts,
}

impl Bench {
    /// Eight lanes, with each one's number in r1.
    fn new() -> Self {
        let mut bench = Self {
            thread: Thread::new(),
            space: AddressSpace::for_test(),
            bases: Bases::default(),
            counts: Counts::default(),
        };
        bench.run(&["mov (8|M0) r1.0<1>:d 0x76543210:v"]).unwrap();
        bench
    }

    fn run(&mut self, program: &[&str]) -> Outcome {
        self.thread.start(self.thread.index, 0xff);
        let (space, bases, counts) = (&self.space, &self.bases, &mut self.counts);
        let mut caches = crate::memory::Caches::new(0);
        let (cache, local_memory) = (caches.of(0), &mut [0; 64]);
        let around =
            &mut Surroundings { model: &A770, bases, kernel: 0, binding_table: 0, space, cache, local_memory, counts };
        while let Some(text) = program.get(self.thread.next_position() as usize / 16) {
            if self.thread.step(&syntax::parse(text, 16, 32).expect(text), around)? == Some(Pause::End) {
                break;
            }
        }
        Ok(())
    }

    fn register(&self, number: usize) -> [i64; 8] {
        std::array::from_fn(|lane| self.thread.registers.get(32 * number + 4 * lane, Type::Signed(4)))
    }
}

fn r2_after(program: &[&str]) -> [i64; 8] {
    let mut bench = Bench::new();
    bench.run(program).unwrap();
    bench.register(2)
}

#[test]
fn regions_and_modifiers_pick_and_change_lanes() {
    assert_eq!(r2_after(&["add (8|M0) r2.0<1>:d -r1.1<2;2,0>:d 10:w"]), [9, 9, 7, 7, 5, 5, 3, 3]);
    assert_eq!(r2_after(&["mov (4|M0) r2.1<2>:d ~r1.4<1;1,0>:d {I@1} // note"]), [0, -5, 0, -6, 0, -7, 0, -8]);
}

#[test]
fn a_carry_and_a_high_half_reach_their_registers() {
    let carry =
        ["addc (8|M0) r3.0<1>:ud r1.0<1;1,0>:ud 0xFFFFFFFB:ud {AccWrEn}", "mov (8|M0) r2.0<1>:d acc0.0<1;1,0>:d"];
    assert_eq!(r2_after(&carry), [0, 0, 0, 0, 0, 1, 1, 1]);
    assert_eq!(r2_after(&["mach (8|M0) r2.0<1>:ud r1.0<1;1,0>:ud 0x80000000:ud {AccWrEn}"]), [0, 0, 1, 1, 2, 2, 3, 3]);
}

#[test]
fn floats_round_as_the_control_register_says() {
    let there_and_back = ["mov (8|M0) r3.0<1>:f 16777219:d", "mov (8|M0) r2.0<1>:d r3.0<1;1,0>:f"];
    assert_eq!(r2_after(&there_and_back)[0], 16777220);
    assert_eq!(
        r2_after(&[&["(W) or (1|M0) cr0.0<1>:ud cr0.0<0;1,0>:ud 0x30:uw"], &there_and_back[..]].concat())[0],
        16777218
    );
}

#[test]
fn lanes_leave_a_loop_one_by_one_and_rejoin() {
    let program = [
        "add (8|M0) r2.0<1>:d r2.0<1;1,0>:d 2:w",
        "cmp (8|M0) (lt)f0.0 null<1>:d r2.0<1;1,0>:d r1.0<1;1,0>:d",
        "(f0.0) goto.b (8|M0) 16 -32",
        "join (8|M0) 16",
        "add (8|M0) r2.0<1>:d r2.0<1;1,0>:d 100:w",
    ];
    assert_eq!(r2_after(&program), [102, 102, 102, 104, 104, 106, 106, 108]);
}

#[test]
fn a_call_takes_only_its_own_lanes() {
    let program = [
        "and (8|M0) (ne)f1.0 null<1>:d r1.0<1;1,0>:d 1:w",
        "(f1.0) call (8|M0) r9.0:d 48",
        "add (8|M0) r2.0<1>:d r2.0<1;1,0>:d 1:w",
        "send.gtwy (8|M0) null r9 null:0 0x0 0x02000010 {EOT}",
        "mov (8|M0) r2.0<1>:d 10:w",
        "ret (8|M0) r9.0",
    ];
    assert_eq!(r2_after(&program), [1, 11, 1, 11, 1, 11, 1, 11]);
}

#[test]
fn an_atomic_gives_each_lane_the_sum_before_it() {
    let mut bench = Bench::new();
    bench.run(&["mov (8|M0) r4.0<1>:uq 0x2000:ud", "send.ugm (8|M0) r2 r4 r1:1 0x0 0x0410058C"]).unwrap();
    assert_eq!((bench.register(2), bench.space.load32(0x2000)), ([0, 0, 1, 3, 6, 10, 15, 21], Ok(28)));
}

#[test]
fn each_thread_has_scratch_memory_of_its_own_with_an_end() {
    let mut bench = Bench::new();
    bench.bases.surfaces = 0x1000;
    [(0x1000, 6 << 29), (0x100c, 15), (0x1020, 0x8000)]
        .iter()
        .for_each(|&(at, word)| bench.space.store32(at, word).unwrap());
    bench.thread.index = 3;
    bench.run(&["shl (8|M0) r4.0<1>:d r1.0<1;1,0>:d 2:w", "send.ugm (8|M0) null r4 r1:1 a0.2 0x42000504"]).unwrap();
    assert_eq!([0x802c, 0x803c, 0x8040].map(|at| bench.space.load32(at).unwrap()), [0, 3, 0]);
    assert_eq!(bench.counts.dropped, 4);
}

#[test]
fn local_memory_ignores_the_bit_that_keeps_its_pointers_from_being_null() {
    let mut bench = Bench::new();
    let program = [
        "shl (8|M0) r4.0<1>:d r1.0<1;1,0>:d 2:w",
        "or (8|M0) r5.0<1>:d r4.0<1;1,0>:d 0x10000000:d",
        "send.slm (8|M0) null r5 r1:1 0x0 0x02000504",
        "send.slm (8|M0) r2 r4 null:0 0x0 0x02100500",
    ];
    bench.run(&program).unwrap();
    assert_eq!((bench.register(2), bench.counts.dropped), ([0, 1, 2, 3, 4, 5, 6, 7], 0));
}

#[test]
fn nothing_unknown_or_misaligned_passes() {
    for text in [
        "dpas.8x8 (8|M0) r2:f r3:f r4:hf r5.0:hf",
        "mov (8|M0) r2.0<1>:bf r1.0<1;1,0>:f",
        "send.smpl (8|M0) r2 r4 null:0 0x0 0x0",
        "",
    ] {
        assert!(syntax::parse(text, 16, 32).is_none(), "{text}");
    }
    let load = Bench::new().run(&["mov (8|M0) r4.0<1>:uq 0x2002:ud", "send.ugm (8|M0) r2 r4 null:0 0x0 0x04201580"]);
    assert_eq!(load, Err(Stop::Fault("0x2002 is not aligned to 4 bytes".into())));
}

#[test]
fn a_load_of_one_element_needs_no_alignment() {
    let mut bench = Bench::new();
    bench.space.store32(0x2000, 0x0007_0000).unwrap();
    bench.run(&["mov (8|M0) r4.0<1>:uq 0x2002:ud", "send.ugm (8|M0) r2 r4 null:0 0x0 0x04100580"]).unwrap();
    assert_eq!(bench.register(2), [7; 8]);
}

#[test]
fn a_kernel_can_read_which_lanes_run() {
    assert_eq!(
        r2_after(&["(W) mov (1|M0) r2.0<1>:ud ce<0;1,0>:ud", "(W) mov (1|M0) r2.1<1>:ud sr0.2<0;1,0>:ud"])[..2],
        [0xff; 2]
    );
}

#[test]
fn a_function_is_called_through_a_register_and_returns() {
    let program = [
        "(W) mov (1|M0) r9.0<1>:ud 0x40:ud",
        "calla (8|M0) r9.0 r9.0",
        "add (8|M0) r2.0<1>:d r2.0<1;1,0>:d 1:w",
        "send.gtwy (8|M0) null r1 null:0 0x0 0x02000010 {EOT}",
        "mov (8|M0) r2.0<1>:d r1.0<1;1,0>:d",
        "ret (8|M0) r9.0",
    ];
    assert_eq!(r2_after(&program), [1, 2, 3, 4, 5, 6, 7, 8]);
}
