//! The firmware's budgets, measured on each image. `cargo xtask budget` shows the figures.
//! QEMU runs one instruction in each 8 ns of the board's clock, so the image's own timings count instructions.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use plimsoll_core::contention::{Predictor, Regressor};
use plimsoll_core::link::{Answer, Measurement, Pace, Reply, Request, Settings, WHOLE_HOST};
use plimsoll_core::units::Cores;
use plimsoll_tests::board::{Board, Image, built_by};
use plimsoll_tests::peer::Peer;
use plimsoll_tests::requests::{arm, extend, install, largest_model, moment, pace, samples};
use plimsoll_tests::{Run, Sandbox};

const KIB: u64 = 1024;
const VMS: u16 = 256;
const FULL_IMAGES: [Image; 3] = [Image::Frames, Image::Mctp, Image::Riscv];
const STACK: u64 = 4 * KIB;
const INSTRUCTIONS_PER_MICROSECOND: u64 = 125;

/// Prints every figure, and then fails if one is over its budget.
fn enforce(of: &str, figures: &[(&str, u64, u64)]) {
    println!("\n{of}");
    for (what, measured, budget) in figures {
        println!("{what:<58} {measured:>10} of {budget:>10}");
    }
    let over: Vec<_> = figures.iter().filter(|(_, measured, budget)| measured > budget).collect();
    assert!(over.is_empty(), "over budget: {over:?}");
}

fn binutil(tool: &str, options: &str, file: &Path) -> String {
    Run::of(Command::new(tool).args(options.split(' ')).arg(file)).succeeds()
}

/// The number in `column` of the line that has the word `name`.
fn number(listing: &str, name: &str, column: usize) -> u64 {
    let line = listing.lines().find(|line| line.split_whitespace().any(|word| word == name));
    let word = line.and_then(|line| line.split_whitespace().nth(column));
    word.and_then(|word| word.parse().ok()).unwrap_or_else(|| panic!("no {name} in:\n{listing}"))
}

fn symbols(file: &Path) -> String {
    binutil("nm", "--demangle --print-size --radix=d", file)
}

fn allocators(symbols: &str) -> u64 {
    symbols.lines().filter(|line| ["__rust_alloc", "malloc", " alloc::"].iter().any(|name| line.contains(name))).count()
        as u64
}

/// The bytes that a linked file takes in flash, and in RAM.
fn footprint(file: &Path) -> (u64, u64) {
    let sections = binutil("size", "-A", file);
    let size = |names: &[&str]| {
        let present = names.iter().filter(|name| sections.split_whitespace().any(|word| word == **name));
        present.map(|name| number(&sections, name, 1)).sum::<u64>()
    };
    let flash = size(&[".vector_table", ".boot_header", ".rodata", ".data"]) + number(&sections, ".text", 1);
    (flash, size(&[".data", ".bss", ".uninit"]))
}

#[test]
fn each_image_fits_its_memory() {
    assert!(allocators(&symbols(&std::env::current_exe().unwrap())) > 0, "the check sees this test's allocator");
    FULL_IMAGES.into_iter().for_each(fits_its_memory);
}

fn fits_its_memory(image: Image) {
    let (flash, ram) = footprint(image.path());
    let symbols = symbols(image.path());
    let table = number(&symbols.replace("::TABLE", " TABLE"), "TABLE", 1);
    enforce(
        &format!("the {image:?} image"),
        &[
            ("bytes of code and constants", flash, 96 * KIB),
            ("bytes of RAM for each VM", table / u64::from(VMS), 3 * KIB / 2),
            ("bytes of other RAM, with 4 KiB of stack", ram - table + STACK, 24 * KIB),
            ("symbols of an allocator", allocators(&symbols), 0),
        ],
    );
}

#[test]
fn the_smallest_image_fits() {
    let (flash, ram) = footprint(Image::Small.path());
    let board = Board::counting_instructions(Image::Small);
    let mut peer = board.peer();
    assert_eq!(peer.hello(), 0);
    let risk = watch(&board, &mut peer);
    let timings = peer.status().timings;
    enforce(
        "the Small image",
        &[
            ("bytes of code and constants", flash, 48 * KIB),
            ("bytes of RAM, with 4 KiB of stack", ram + STACK, 16 * KIB),
            ("symbols of an allocator", allocators(&symbols(Image::Small.path())), 0),
            ("instructions for the board's risk, 1,024 paths of 3 steps", at_most(risk), 1_000_000),
            // It is compiled for size, and a slice is at least one block's horizon.
            ("instructions in the longest slice", at_most(timings.longest_slice), 250_000),
            ("instructions in the longest request", at_most(timings.longest_request), 200_000),
            ("bytes of stack", deepest_stack(&board, Image::Small), STACK),
        ],
    );
}

/// What a port with its own MCTP stack and a place to save the model would call.
#[test]
fn a_port_on_the_small_c_library_fits() {
    let calls =
        "init tick work measure reading mctp_init mctp_identify mctp_handle watch_expires save_watch restore_watch";
    let sandbox = Sandbox::new();
    let mut link = Command::new("arm-linux-gnueabihf-ld");
    link.args(["--gc-sections", "--entry=plimsoll_init", "-o"]).arg(sandbox.path("port"));
    link.args(calls.split(' ').map(|call| format!("--require-defined=plimsoll_{call}")));
    Run::of(link.arg(built_by(&["c", "small", "thumbv7em-none-eabihf"]))).succeeds();
    let (flash, globals) = footprint(&sandbox.path("port"));
    enforce(
        "the small C library, with MCTP, PLDM and a saved model",
        // The smallest image's budget, and 4 KiB for saving and restoring, which that image does not do.
        &[("bytes of code and constants", flash, 52 * KIB), ("bytes of its globals", globals, 0)],
    );
}

#[test]
fn the_c_library_has_no_globals() {
    let archive = built_by(&["c", "thumbv7em-none-eabihf"]);
    let sizes = binutil("size", "--totals", &archive);
    let ours = sizes.lines().find(|line| line.contains("plimsoll_c-")).expect("the archive holds the library");
    let [code, data, bss] = [0, 1, 2].map(|column| ours.split_whitespace().nth(column).unwrap().parse().unwrap());
    enforce(
        "the C library, with every standard",
        &[("bytes of the C library's code and constants", code, 96 * KIB), ("bytes of its globals", data + bss, 0)],
    );
}

#[test]
fn the_work_fits_its_instructions_and_stack() {
    FULL_IMAGES.into_iter().for_each(fits_its_instructions_and_stack);
}

/// Takes a board's watch through every horizon, and returns the microseconds of 1,024 paths of 3 steps.
fn watch(board: &Board, peer: &mut Peer) -> u32 {
    for request in [install(WHOLE_HOST, largest_model()), extend(WHOLE_HOST, largest_model()), arm(moment(0))] {
        peer.tell(&request);
    }
    let mut meter = board.meter();
    for (step, horizon) in (0..).zip([16, 8, 5, 2, 1, 3]) {
        let pace = pace(moment(step));
        let pace = Pace { settings: pace.settings.with_paths(1024).with_horizon(horizon), ..pace };
        let status = peer.watched_step(pace, || meter.write_all(&[40 * step as u8]).unwrap());
        assert!(matches!(status.answer, Answer::Known(_)), "{status:?}");
    }
    peer.status().timings.assessment
}

/// The start-up code paints the stack, so the lowest word of another colour is as deep as it has been. RISC-V's does not,
/// but QEMU's memory starts as zeros.
fn deepest_stack(board: &Board, image: Image) -> u64 {
    let paint = if image == Image::Riscv { 0x00 } else { 0xCC };
    let below_top = 8 * STACK;
    let stack = board.memory(number(&symbols(image.path()), "_stack_start", 0) - below_top, below_top);
    below_top - stack.chunks(4).take_while(|word| *word == [paint; 4]).count() as u64 * 4
}

/// The clock counts whole microseconds, so one timing may be short by one.
fn at_most(micros: u32) -> u64 {
    (u64::from(micros) + 1) * INSTRUCTIONS_PER_MICROSECOND
}

fn fits_its_instructions_and_stack(image: Image) {
    let (model, board) = (largest_model(), Board::counting_instructions(image));
    let mut peer = board.peer();
    assert_eq!(peer.hello(), VMS);
    let settings = Settings::new(Cores::saturating(64.0));
    peer.tell(&Request::Configure(settings.with_paths(1024).with_horizon(3)));
    peer.tell(&Request::Predictor(Predictor::new(0.0, Regressor::ALL.iter().map(|&term| (term, 0.1))).ok()));
    peer.tell(&Request::Correction(Default::default()));
    let whole_vm = |index| [install(index, model), extend(index, model)];
    (0..64).flat_map(whole_vm).for_each(|request| peer.tell(&request));
    assert!(matches!(peer.step(0, 64, 1.0), Answer::Known(_)));
    let risk = peer.status().timings.assessment;

    // At different times of the day and week, and after gaps.
    let filter_steps = [1, 2, 12, 100, 101, 1500].map(|step| {
        peer.tell(&samples(step, 0..64, 0.3 * (step % 9) as f32));
        peer.status().timings.last_request
    });

    (64..VMS).flat_map(whole_vm).for_each(|request| peer.tell(&request));
    for (step, horizon) in (2000..).zip([1, 2, 3, 5, 8, 16]) {
        peer.tell(&Request::Configure(settings.with_paths(64).with_horizon(horizon)));
        assert!(matches!(peer.step(step, VMS, 0.3), Answer::Known(_)));
        let last_page = peer.ask(&Request::Ready { step: horizon - 1, first: VMS - 32 });
        assert!(matches!(last_page, Reply::Ready(page) if page.items().iter().flatten().count() == 32));
    }
    let board_risk = watch(&board, &mut peer);
    let timings = peer.status().timings;

    let filter_step = at_most(filter_steps.into_iter().max().unwrap()) / Measurement::PER_PAGE as u64;
    assert!(filter_steps.iter().all(|&micros| micros > 0) && timings.longest_slice > 0, "the image times its work");
    enforce(
        &format!("the {image:?} image, with a model of {} states", model.parameters().states),
        &[
            ("instructions per filter step, with decoding", filter_step, 5000),
            ("instructions for 64 VMs, 1,024 paths of 3 steps, with Ready", at_most(risk), 40_000_000),
            ("instructions for the board's risk, likewise", at_most(board_risk), 1_000_000),
            ("instructions in the longest slice, with 256 VMs", at_most(timings.longest_slice), 200_000),
            ("instructions in the longest request, with 256 VMs", at_most(timings.longest_request), 200_000),
            ("bytes of stack", deepest_stack(&board, image), STACK),
        ],
    );
}
