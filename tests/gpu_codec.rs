//! The kernels against LLNL's library and the CPU codec, on a GPU or on the simulated one in `fake_cuda`.

use std::mem::MaybeUninit;

use h5zfp::Result;
use h5zfp::cpu::Codec;
use h5zfp::format::{Header, Mode, Scalar, Shape, Window};
use h5zfp::gpu::{self, Chunk, Device, DeviceArray};
use oracle::cases::{self, Rng, for_seeds};
use oracle::ours::{self, device};

/// A count of cases or cells for a real GPU. The simulated one gets fewer, and `H5ZFP_TEST_QUICK`, for sanitizers, fewer still.
fn scaled(device: &Device, count: u64) -> u64 {
    match std::env::var_os("H5ZFP_TEST_QUICK") {
        Some(_) => count / 30,
        None if device.name.contains("simulated") => count / 6,
        None => count,
    }
}

fn decode(codec: &Codec, chunk: &[u8]) -> Result<Vec<u8>> {
    let mut values = vec![MaybeUninit::new(0xa5); codec.header.chunk_bytes()];
    gpu::decode_chunk(codec, chunk, &mut values, 1)?;
    // SAFETY: every byte was initialised above.
    Ok(unsafe { values.assume_init_ref() }.to_vec())
}

fn decode_on_cpu(codec: &Codec, chunk: &[u8]) -> Result<Vec<u8>> {
    ours::decode(codec, chunk, Window::whole(&codec.header.shape), 1)
}

fn check_against_zfp(codec: &Codec, values: &[u8]) {
    let theirs = oracle::encode(&codec.header, values);
    let ours = gpu::encode_chunk(codec, values).unwrap().expect("ordinary values need no guard");
    assert!(theirs.equals(&ours), "stream of {codec:?}");
    assert!(
        decode(codec, &ours).unwrap() == oracle::decode(&codec.header, codec.round_last, &ours),
        "values of {codec:?}"
    );
}

fn random_codec(rng: &mut Rng, large: usize) -> Codec {
    let cells = if rng.u8(..12) == 0 { large } else { 2500 };
    Codec { round_last: rng.u8(..3) == 0, trailer: false, ..Codec::new(cases::header(rng, cells)) }
}

#[test]
fn random_chunks_match_zfp() {
    let Some(device) = device() else { return };
    for_seeds(scaled(device, 3600), |rng| {
        let codec = random_codec(rng, 60_000);
        check_against_zfp(&codec, &cases::to_bytes(&codec.header, &cases::ordinary_cells(rng, &codec.header)));
    });
}

#[test]
fn real_fields_match_zfp() {
    let Some(device) = device() else { return };
    for field in oracle::fields::real() {
        let side = (scaled(device, 600_000) as f64).powf(1.0 / field.shape.rank() as f64) as usize;
        let shape = Shape::new(&vec![side; field.shape.rank()]).unwrap();
        for mode in [Mode::Rate(8.0), Mode::Precision(16), Mode::Accuracy(field.range() * 1e-3), Mode::Reversible] {
            let codec = Codec { trailer: false, ..Codec::new(Header::new(field.scalar, shape, mode).unwrap()) };
            check_against_zfp(&codec, &field.tile([0; 4], &shape));
        }
    }
}

#[test]
fn streams_that_defeat_the_guess_give_zfps_values() {
    let Some(device) = device() else { return };
    for (name, header, chunk) in cases::misleading_chunks(4 * (scaled(device, 8000) as f64).cbrt() as usize) {
        assert!(decode(&Codec::new(header), &chunk).unwrap() == oracle::decode(&header, false, &chunk), "{name}");
    }
}

#[test]
fn random_and_truncated_streams_give_the_cpus_result() {
    let Some(device) = device() else { return };
    for_seeds(scaled(device, 3600), |rng| {
        let codec = random_codec(rng, 30_000);
        let mut chunk = cases::noise(rng, &codec.header);
        if rng.bool() {
            let values = cases::to_bytes(&codec.header, &cases::ordinary_cells(rng, &codec.header));
            chunk = ours::encode(&codec, &values, 1);
            let at = rng.usize(..chunk.len());
            match rng.u8(..3) {
                0 => chunk[at] ^= 1 << rng.u8(..8),
                1 => chunk.truncate(at),
                _ => _ = chunk.pop(),
            }
        }
        assert!(decode(&codec, &chunk) == decode_on_cpu(&codec, &chunk), "{codec:?}");
    });
}

#[test]
fn the_gpu_encodes_what_needs_no_trailer_and_decodes_trailers() {
    let Some(device) = device() else { return };
    let (mut declined, mut taken) = (0, 0);
    for_seeds(scaled(device, 3000), |rng| {
        let mut codec = Codec { trailer: rng.u8(..4) > 0, ..random_codec(rng, 10_000) };
        let values = cases::awkward_values(rng, &mut codec.header);
        let expected = ours::encode(&codec, &values, 1);
        match gpu::encode_chunk(&codec, &values).unwrap() {
            Some(bits) => {
                assert!(bits == expected, "stream of {codec:?}");
                taken += 1
            }
            None => declined += 1,
        }
        assert!(decode(&codec, &expected) == decode_on_cpu(&codec, &expected), "values of {codec:?}");
    });
    assert!(declined > taken / 10 && taken > declined / 10, "{declined} {taken}");
}

/// Uploads streams, and returns where each lies.
fn upload(lane: &mut gpu::Lane, streams: &[&[u8]]) -> Result<Vec<std::ops::Range<usize>>> {
    let (mut all, mut places) = (Vec::new(), Vec::new());
    for stream in streams {
        places.push(all.len()..all.len() + stream.len());
        all.extend(*stream);
        all.resize(all.len().next_multiple_of(16), 0xff);
    }
    lane.streams(all.len())?.copy_from_slice(&all);
    lane.upload_streams(all.len()).map(|_| places)
}

#[test]
fn a_batch_of_windows_lands_in_a_strided_array() {
    let Some(device) = device() else { return };
    for_seeds(scaled(device, 1800), |rng| {
        let mut codec = Codec { trailer: true, ..random_codec(rng, 10_000) };
        let (count, first) = (rng.usize(1..6), cases::window(rng, &codec.header.shape));
        let values: Vec<_> = (0..count).map(|_| cases::awkward_values(rng, &mut codec.header)).collect();
        let (header, width) = (codec.header, codec.header.scalar.bytes());
        let streams: Vec<_> = values.iter().map(|values| ours::encode(&codec, values, 1)).collect();
        let shrink = |rng: &mut Rng| {
            Window(
                first
                    .0
                    .map(|axis| h5zfp::format::Axis { count: rng.usize(axis.count.div_ceil(2)..=axis.count), ..axis }),
            )
        };
        let windows: Vec<_> = (0..count).map(|_| shrink(rng)).collect();

        // Each chunk has a slab of its own, with gaps along every axis.
        let (mut strides, mut slab) = ([0; 4], [1, 1, 1, 2][rng.usize(..4)]);
        for (stride, axis) in strides.iter_mut().zip(first.0) {
            *stride = slab;
            slab = (slab * axis.count + rng.usize(..2)).next_multiple_of([1, 4][rng.usize(..2)]);
        }
        let mut expected = vec![0x5a; count * slab * width];
        for (index, (stream, window)) in streams.iter().zip(&windows).enumerate() {
            let selected = cases::select(&header, window, &decode_on_cpu(&codec, stream).unwrap());
            for (mut number, cell) in selected.chunks(width).enumerate() {
                let mut at = index * slab;
                for (count, stride) in window.counts().into_iter().zip(strides) {
                    (at, number) = (at + number % count * stride, number / count);
                }
                expected[at * width..][..width].copy_from_slice(cell);
            }
        }

        let array = DeviceArray::new(device, expected.len()).unwrap();
        let found = device.with_lane(|lane| {
            let places = upload(lane, &streams.iter().map(Vec::as_slice).collect::<Vec<_>>())?;
            let chunk = |index: usize| Chunk {
                stream: places[index].clone(),
                window: windows[index],
                cells: array.address + (index * slab * width) as u64,
            };
            // SAFETY: each slab holds its window at these strides.
            unsafe {
                lane.fill(array.address, expected.len(), 0x5a)?;
                lane.decode(&codec, &(0..count).map(chunk).collect::<Vec<_>>(), strides.map(|stride| stride as isize))?;
            }
            Ok(lane.fetch::<u8>(array.address, expected.len())?.to_vec())
        });
        assert!(found.unwrap() == expected, "{codec:?} {windows:?} {strides:?}");
    });
}

#[test]
fn thousands_of_small_chunks_in_one_launch() {
    let Some(device) = device() else { return };
    let header = Header::new(Scalar::F32, Shape::new(&[8, 8, 8]).unwrap(), Mode::Accuracy(1e-3)).unwrap();
    let (rng, window, bytes) = (&mut Rng::with_seed(1), Window::whole(&header.shape), header.chunk_bytes());
    let count = scaled(device, 12_000) as usize;
    let streams: Vec<_> = (0..count)
        .map(|_| oracle::encode(&header, &cases::to_bytes(&header, &cases::ordinary_cells(rng, &header))))
        .collect();
    let found = device.with_lane(|lane| {
        let (places, cells) = (
            upload(lane, &streams.iter().map(|stream| stream.bytes()).collect::<Vec<_>>())?,
            lane.cells(count * bytes)?,
        );
        let chunks =
            places.into_iter().zip((cells..).step_by(bytes)).map(|(stream, cells)| Chunk { stream, window, cells });
        // SAFETY: the lane's buffer holds all chunks end to end.
        unsafe { lane.decode(&Codec::new(header), &chunks.collect::<Vec<_>>(), window.dense_strides()) }?;
        Ok(lane.fetch::<u8>(cells, count * bytes)?.to_vec())
    });
    assert!(
        found.unwrap()
            == streams.iter().flat_map(|stream| oracle::decode(&header, false, stream.bytes())).collect::<Vec<_>>()
    );
}

#[test]
fn offsets_reach_beyond_4_gib() {
    let Some(device) = device() else { return };
    const PLANE: usize = 5 << 28;
    let header = Header::new(Scalar::F32, Shape::new(&[16, 16, 16]).unwrap(), Mode::Accuracy(1e-3)).unwrap();
    let (codec, values) =
        (Codec::new(header), cases::to_bytes(&header, &cases::ordinary_cells(&mut Rng::with_seed(3), &header)));
    let (stream, window) = (oracle::encode(&header, &values), Window::whole(&header.shape));
    let expected = oracle::decode(&header, false, stream.bytes());
    // The last planes lie more than 2^32 cells, and 16 GiB, from the first.
    let (array, strides) = (DeviceArray::new(device, 16 * PLANE).unwrap(), [1, 16, PLANE as isize / 4, 0]);
    let again = device.with_lane(|lane| {
        let stream = upload(lane, &[stream.bytes()])?.remove(0);
        // SAFETY: the array holds 16 planes that far apart.
        unsafe { lane.decode(&codec, &[Chunk { stream, window, cells: array.address }], strides) }?;
        for (z, plane) in expected.chunks(1024).enumerate() {
            assert!(lane.fetch::<u8>(array.address + (z * PLANE) as u64, 1024)? == plane, "plane {z}");
        }
        // SAFETY: as above.
        let stream =
            unsafe { lane.encode(&Codec { trailer: false, ..codec }, &[array.address], strides) }?.remove(0).unwrap();
        Ok(lane.download_streams(stream.end)?.to_vec())
    });
    assert!(oracle::encode(&header, &expected).equals(&again.unwrap()));
}
