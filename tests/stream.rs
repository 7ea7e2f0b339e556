//! Plain streams against LLNL's zfp, in shapes that a stored header could not have.

use h5zfp::internal::array::{ViewMut, Window};
use h5zfp::internal::codec::Codec;
use h5zfp::internal::format::{Header, Scalar, Shape};
use h5zfp::internal::stream::{Piece, StreamCodec};
use h5zfp::{ErrorKind, Mode};
use oracle::cases::{self, Rng, for_seeds};

/// Often with axes of length 1, and now and then with a very long one.
fn shape(rng: &mut Rng) -> Shape {
    let shape = cases::shape(rng, 2000);
    let mut axes = shape.size().map(|size| if rng.u8(..3) == 0 { 1 } else { size });
    if rng.u8(..10) == 0 {
        axes = [1; 4];
        axes[rng.usize(..shape.rank())] = 4099;
    }
    Shape::headerless(&axes[..shape.rank()]).unwrap()
}

fn codec(scalar: Scalar, shape: Shape, mode: Mode) -> Option<StreamCodec> {
    let element = Codec::new(Header::new(scalar, shape, mode).ok()?).element();
    let sides: Vec<usize> = shape.size()[..shape.rank()].iter().rev().copied().collect();
    Some(StreamCodec::new(element, &sides, mode).unwrap())
}

fn decode(codec: &StreamCodec, stream: &[u8], window: Window) -> Vec<u8> {
    let mut values = vec![0xa5; window.cells() * codec.header().scalar.bytes()];
    let into = ViewMut::dense(&mut values, Codec::new(*codec.header()).element(), window.counts());
    codec.decode(vec![Piece { stream, window, into }]).unwrap();
    values
}

#[test]
fn streams_and_values_are_zfps() {
    let (mut written, mut refused) = (0, 0);
    for_seeds(400, |rng| {
        let (scalar, shape) = (Scalar::ALL[rng.usize(..4)], shape(rng));
        let Some(codec) = codec(scalar, shape, cases::mode(rng, &shape)) else { return };
        let header = codec.header();
        let values = cases::to_bytes(header, &cases::ordinary_cells(rng, header));
        let theirs = oracle::encode(header, &values);
        match codec.encode(&values, 0, None) {
            Ok(ours) => {
                assert!(ours == theirs.bytes(), "{header:?}");
                written += 1;
            }
            Err(error) => {
                // The scale of integers is a power of two, so their least can be this customary fill value.
                let has_cause = header.tolerance().is_some() || error.to_string().contains("the value -32768,");
                assert!(error.kind() == ErrorKind::Refused && has_cause, "{header:?}: {error}");
                refused += 1;
            }
        }
        let window = cases::window(rng, &shape);
        let expected = cases::select(header, &window, &oracle::decode(header, false, theirs.bytes()));
        assert!(decode(&codec, theirs.bytes(), window) == expected, "{header:?}");
    });
    assert!(written > 3 * refused);
}

#[test]
fn whatever_is_written_keeps_its_tolerance() {
    for_seeds(300, |rng| {
        let (scalar, shape) = ([Scalar::F32, Scalar::F64][rng.usize(..2)], shape(rng));
        let tolerance = 10f64.powi(rng.i32(-9..3));
        let codec = codec(scalar, shape, Mode::Accuracy(tolerance)).unwrap();
        let header = codec.header();
        let values = cases::awkward_values(rng, &mut header.clone());
        let Ok(stream) = codec.encode(&values, 0, None) else { return };
        let decoded = cases::to_cells(header, &oracle::decode(header, false, &stream));
        for (cell, result) in cases::to_cells(header, &values).into_iter().zip(decoded) {
            assert!((scalar.value(cell) - scalar.value(result)).abs() <= tolerance, "{header:?}");
        }
    });
}

#[test]
fn a_rewrite_keeps_the_blocks_that_it_leaves_alone() {
    for_seeds(150, |rng| {
        let shape = shape(rng);
        let Some(codec) = codec(Scalar::F64, shape, cases::mode(rng, &shape)) else { return };
        let header = codec.header();
        let values = cases::to_bytes(header, &cases::ordinary_cells(rng, header));
        let Ok(earlier) = codec.encode(&values, 0, None) else { return };
        let before = decode(&codec, &earlier, Window::whole(&shape));
        let mut changed = before.clone();
        changed[..8].fill(0);
        let Ok(stream) = codec.encode(&changed, 0, Some(&earlier)) else { return };

        let [x, y, z, _] = shape.size();
        let is_in_first_block =
            |at: usize| [at % x, at / x % y, at / x / y % z, at / x / y / z].iter().all(|&at| at < 4);
        let after = oracle::decode(header, false, &stream);
        for (at, (old, new)) in before.chunks(8).zip(after.chunks(8)).enumerate() {
            assert!(old == new || is_in_first_block(at), "{header:?}");
        }
    });
}
