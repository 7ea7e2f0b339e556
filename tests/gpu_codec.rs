//! The kernels against LLNL's library and the CPU codec, on a GPU or on the simulated one in `fake_cuda`.

use h5zfp::Result;
use h5zfp::internal::array::{Access, Axis, Layout, Memory, View, ViewMut, Window};
use h5zfp::internal::codec::{Codec, Content, Decoding, Storage, Stored};
use h5zfp::internal::cpu;
use h5zfp::internal::format::{Header, Mode, Scalar, Shape};
use h5zfp::internal::gpu::{self, Device, DeviceArray};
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
    let (storage, window) = (&Storage::plain(*codec), Window::whole(&codec.header.shape));
    let mut values = vec![0xa5; codec.header.chunk_bytes()];
    let into = ViewMut::dense(&mut values, storage.element, window.counts());
    let job = Decoding { storage, content: Content::Coded(Stored::borrowed(chunk)), window, into };
    gpu::decode(Device::chosen()?, &mut [job], 1)?;
    Ok(values)
}

/// `None` if the chunk is left to the CPU.
fn encode(codec: &Codec, values: View) -> Option<Vec<u8>> {
    let coded = gpu::encode(Device::chosen().unwrap(), codec, &[values]).unwrap().remove(0)?;
    Some([coded.stream, coded.exact.write().unwrap()].concat())
}

/// The cells of `window` in a device's array, from byte `offset` on.
fn layout_in(array: &DeviceArray, offset: usize, codec: &Codec, window: &Window) -> Layout {
    let memory = Memory::Device(array.device.ordinal);
    Layout::dense(memory, array.address as usize + offset, codec.element(), window.counts())
}

fn download(array: &DeviceArray, offset: usize, bytes: usize) -> Vec<u8> {
    array.device.with_queue(|queue| Ok(queue.fetch::<u8>(array.address + offset as u64, bytes)?.to_vec())).unwrap()
}

fn decode_on_cpu(codec: &Codec, chunk: &[u8]) -> Result<Vec<u8>> {
    ours::decode(codec, chunk, Window::whole(&codec.header.shape), 1)
}

fn check_against_zfp(codec: &Codec, values: &[u8]) {
    let theirs = oracle::encode(&codec.header, values);
    let ours = encode(codec, ours::whole(codec, values)).expect("ordinary values need no guard");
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
fn blocks_of_zero_integers_are_found_whatever_their_length() {
    let Some(device) = device() else { return };
    let side = 4 * (scaled(device, 8000) as f64).cbrt() as usize;
    let (mut rng, shape) = (Rng::with_seed(5), Shape::new(&[side; 3]).unwrap());
    for mode in [Mode::Precision(32), Mode::Precision(21), Mode::Reversible] {
        let header = Header::new(Scalar::I32, shape, mode).unwrap();
        // None, the late half of the chunk, or the start of each row.
        for region in [(0..0, 0..0), (0..side, side / 2..side), (0..side / 3, 0..side)] {
            let is_inside = |cell: usize| region.0.contains(&(cell % side)) && region.1.contains(&(cell / side / side));
            let value = |cell| if is_inside(cell) { rng.i32(90_000..100_000) } else { 0 };
            let values: Vec<u8> = (0..shape.cells()).map(value).flat_map(i32::to_le_bytes).collect();
            let stream = oracle::encode(&header, &values);
            let decoded = decode(&Codec::new(header), stream.bytes()).unwrap();
            assert!(decoded == oracle::decode(&header, false, stream.bytes()), "{mode:?}, {region:?}");
        }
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
fn quantized_chunks_have_the_cpus_bytes_whatever_they_hold() {
    let Some(device) = device() else { return };
    for_seeds(scaled(device, 3000), |rng| {
        let (header, values) = cases::quantized(rng, 2500);
        let (codec, chunk) = (Codec::new(header), ours::encode(&Codec::new(header), &values, 1));
        assert!(encode(&codec, ours::whole(&codec, &values)).as_ref() == Some(&chunk), "{header:?}");
        assert!(decode(&codec, &chunk).unwrap() == oracle::decode(&header, false, &chunk), "{header:?}");
    });
}

#[test]
fn awkward_values_give_the_cpus_bytes_or_are_left_to_it() {
    let Some(device) = device() else { return };
    let (mut declined, mut taken) = (0, 0);
    for_seeds(scaled(device, 3000), |rng| {
        let mut codec = Codec { trailer: rng.u8(..4) > 0, ..random_codec(rng, 10_000) };
        let values = cases::awkward_values(rng, &mut codec.header);
        let expected = ours::encode(&codec, &values, 1);
        match encode(&codec, ours::whole(&codec, &values)) {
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

#[test]
fn masked_chunks_are_encoded_on_the_gpu_with_the_cpus_stand_ins() {
    let Some(device) = device() else { return };
    let (mut declined, mut taken) = (0, 0);
    for_seeds(scaled(device, 1800), |rng| {
        let mut codec = Codec { trailer: true, ..random_codec(rng, 10_000) };
        let scalar = codec.header.scalar;
        let mut cells = cases::ordinary_cells(rng, &codec.header);
        let fill = scalar.nearest(if scalar.is_float() { [f64::NAN, 1e30][rng.usize(..2)] } else { -2147483647.0 });
        codec.header.hints.add_missing(fill, scalar).unwrap();
        let (share, start) = (rng.f32().powi(3), rng.usize(..cells.len()));
        cells.iter_mut().filter(|_| rng.f32() < share).for_each(|cell| *cell = fill);
        cells.iter_mut().skip(start).take(rng.usize(1..2000)).for_each(|cell| *cell = fill);
        let values = cases::to_bytes(&codec.header, &cells);
        let expected = ours::encode(&codec, &values, 1);
        match encode(&codec, ours::whole(&codec, &values)) {
            Some(chunk) => {
                assert!(chunk == expected, "{codec:?}");
                taken += 1
            }
            None => declined += 1,
        }
    });
    assert!(taken > 3 * declined, "{declined} {taken}");
}

#[test]
fn a_batch_of_windows_lands_in_a_strided_array_by_scan_or_by_index() {
    let Some(device) = device() else { return };
    for_seeds(scaled(device, 1800), |rng| {
        let mut codec = Codec { trailer: true, ..random_codec(rng, 10_000) };
        let (count, first) = (rng.usize(1..6), cases::window(rng, &codec.header.shape));
        let values: Vec<_> = (0..count).map(|_| cases::awkward_values(rng, &mut codec.header)).collect();
        let (header, width) = (codec.header, codec.header.scalar.bytes());
        let streams: Vec<_> = values.iter().map(|values| ours::encode(&codec, values, 1)).collect();
        let shrink = |rng: &mut Rng| {
            Window(first.0.map(|axis| Axis { count: rng.usize(axis.count.div_ceil(2)..=axis.count), ..axis }))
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
        // SAFETY: the array has that many bytes.
        device.with_queue(|queue| unsafe { queue.fill(array.address, expected.len(), 0x5a) }).unwrap();
        let survey =
            |stream: &Vec<u8>| cpu::survey(&codec, &Stored::borrowed(stream), &mut Default::default()).unwrap();
        let surveys: Vec<_> = if rng.bool() { streams.iter().map(survey).collect() } else { Vec::new() };
        let (storage, strides) = (&Storage::plain(codec), strides.map(|stride| stride as isize));
        let job = |index: usize| {
            let window = windows[index];
            let content = Content::Coded(Stored { survey: surveys.get(index), ..Stored::borrowed(&streams[index]) });
            // SAFETY: each slab holds its window at these strides.
            let into =
                unsafe { ViewMut::new(Layout { strides, ..layout_in(&array, index * slab * width, &codec, &window) }) };
            Decoding { storage, content, window, into }
        };
        gpu::decode(device, &mut (0..count).map(job).collect::<Vec<_>>(), 1).unwrap();
        assert!(download(&array, 0, expected.len()) == expected, "{codec:?} {windows:?} {strides:?}");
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
    let (storage, mut found) = (&Storage::plain(Codec::new(header)), vec![0; count * bytes]);
    let jobs = streams.iter().zip(found.chunks_mut(bytes)).map(|(stream, values)| Decoding {
        storage,
        content: Content::Coded(Stored::borrowed(stream.bytes())),
        window,
        into: ViewMut::dense(values, storage.element, window.counts()),
    });
    gpu::decode(device, &mut jobs.collect::<Vec<_>>(), 1).unwrap();
    assert!(
        found == streams.iter().flat_map(|stream| oracle::decode(&header, false, stream.bytes())).collect::<Vec<_>>()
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
    let layout = Layout { strides, ..layout_in(&array, 0, &codec, &window) };
    // SAFETY: the array holds 16 planes that far apart.
    let into = unsafe { ViewMut::new(layout) };
    let content = Content::Coded(Stored::borrowed(stream.bytes()));
    gpu::decode(device, &mut [Decoding { storage: &Storage::plain(codec), content, window, into }], 1).unwrap();
    for (z, plane) in expected.chunks(1024).enumerate() {
        assert!(download(&array, z * PLANE, 1024) == plane, "plane {z}");
    }
    // SAFETY: the same cells have just been written, and nothing changes them.
    let again = encode(&Codec { trailer: false, ..codec }, unsafe { View::new(layout) });
    assert!(oracle::encode(&header, &expected).equals(&again.unwrap()));
}
