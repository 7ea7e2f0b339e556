//! The fuzz targets, briefly, on seeded random input.

#[path = "../fuzz/checks/mod.rs"]
mod checks;

use oracle::cases::for_seeds;

/// At least a tenth of the inputs must be accepted, or the target would test little but its first refusal.
fn fuzz(target: fn(&[u8]) -> Option<()>, runs: u64) {
    let mut accepted = 0;
    for_seeds(runs, |rng| {
        let input: Vec<u8> = (0..rng.usize(..300)).map(|_| if rng.u8(..8) == 0 { 0 } else { rng.u8(..) }).collect();
        accepted += u64::from(target(&input).is_some());
    });
    assert!(accepted >= runs / 10, "only {accepted} of {runs} inputs were accepted");
}

#[test]
fn header() {
    fuzz(checks::header, 50_000);
}

#[test]
fn stream() {
    fuzz(checks::stream, 3000);
}

#[test]
fn scan() {
    fuzz(checks::scan, 500);
}

#[test]
fn trailer() {
    fuzz(checks::trailer, 5000);
}

#[test]
fn bytes_that_end_in_a_broken_seal_are_refused_whatever_the_trailer() {
    let input = b"\x4b\x56\x8a\x13\x56\x8a\x13\x57\x01\x00\x7e\x0f\x57\x01\x00\x7e\x0f\xdf\x89h5seal\n";
    assert_eq!(checks::trailer(input), None);
}

#[test]
fn values() {
    fuzz(checks::values, 2000);
}

#[test]
fn seal() {
    fuzz(checks::seal, 1000);
}
