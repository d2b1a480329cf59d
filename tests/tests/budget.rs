//! The firmware's budgets, measured on both AST1030 images. `cargo xtask budget` shows the figures.
//! QEMU runs one instruction in each nanosecond of the board's clock, so the image's own timings count instructions.

use std::path::Path;
use std::process::Command;

use plimsoll_core::contention::{Predictor, Regressor};
use plimsoll_core::link::{Answer, Measurement, Reply, Request, Settings};
use plimsoll_core::units::Cores;
use plimsoll_tests::Run;
use plimsoll_tests::board::{Board, Image, built_by};
use plimsoll_tests::requests::{extend, install, largest_model, samples};

const KIB: u64 = 1024;
const VMS: u16 = 256;
const STACK: u64 = 4 * KIB;
const INSTRUCTIONS_PER_MICROSECOND: u64 = 1000;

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

#[test]
fn each_image_fits_its_memory() {
    [Image::Frames, Image::Mctp].into_iter().for_each(fits_its_memory);
}

fn fits_its_memory(image: Image) {
    let (sections, symbols) = (binutil("size", "-A", image.path()), symbols(image.path()));
    let size = |names: &[&str]| names.iter().map(|name| number(&sections, name, 1)).sum::<u64>();
    let table = number(&symbols.replace("_mctp::", "::"), "plimsoll_ast1030::run::TABLE", 1);
    assert!(allocators(&self::symbols(&std::env::current_exe().unwrap())) > 0, "the check sees this test's allocator");
    enforce(
        &format!("the {image:?} image"),
        &[
            (
                "bytes of code and constants",
                size(&[".vector_table", ".boot_header", ".text", ".rodata", ".data"]),
                96 * KIB,
            ),
            ("bytes of RAM for each VM", table / u64::from(VMS), 3 * KIB / 2),
            ("bytes of other RAM, with 4 KiB of stack", size(&[".data", ".bss", ".uninit"]) - table + STACK, 24 * KIB),
            ("symbols of an allocator", allocators(&symbols), 0),
        ],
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
    [Image::Frames, Image::Mctp].into_iter().for_each(fits_its_instructions_and_stack);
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
    let timings = peer.status().timings;

    // The start-up code paints the stack, so the lowest word of another colour is as deep as it has been.
    let below_top = 8 * STACK;
    let stack = board.memory(number(&symbols(image.path()), "_stack_start", 0) - below_top, below_top);
    let untouched = stack.chunks(4).take_while(|word| *word == [0xCC; 4]).count() as u64 * 4;

    // The clock counts whole microseconds, so one timing may be short by one.
    let at_most = |micros: u32| (u64::from(micros) + 1) * INSTRUCTIONS_PER_MICROSECOND;
    let filter_step = at_most(filter_steps.into_iter().max().unwrap()) / Measurement::PER_PAGE as u64;
    assert!(filter_steps.iter().all(|&micros| micros > 0) && timings.longest_slice > 0, "the image times its work");
    enforce(
        &format!("the {image:?} image, with a model of {} states", model.parameters().states),
        &[
            ("instructions per filter step, with decoding", filter_step, 5000),
            ("instructions for 64 VMs, 1,024 paths of 3 steps, with Ready", at_most(risk), 40_000_000),
            ("instructions in the longest slice, with 256 VMs", at_most(timings.longest_slice), 200_000),
            ("instructions in the longest request, with 256 VMs", at_most(timings.longest_request), 200_000),
            ("bytes of stack", below_top - untouched, STACK),
        ],
    );
}
