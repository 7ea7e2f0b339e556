//! The kernels against cuZFP, device to device, on real fields mirror-tiled to 512 MiB or more. Every output is compared
//! with the CPU codec's. `$CUZFP` names the library built from `cuzfp.cu`. Arguments select rows by their text.

use std::ops::Range;
use std::time::Instant;

use h5zfp::internal::array::{self, Access, Element, Layout, Memory, View, ViewMut, Window};
use h5zfp::internal::codec::Codec;
use h5zfp::internal::cpu;
use h5zfp::internal::format::{Header, Mode, Params, Scalar, Shape};
use h5zfp::internal::gpu::{Chunk, Device, DeviceArray, Queue, Rest};
use h5zfp::internal::pool;
use h5zfp::internal::settings::settings;
use oracle::fields::Field;

const CELLS: usize = 1 << 27;

type CuZfp = unsafe extern "C" fn(i32, u32, &[u32; 3], u32, u64, u64) -> i32;

/// The median GB/s of a call that waits for the device.
fn speed(bytes: usize, mut run: impl FnMut()) -> f64 {
    let time = |_| {
        let start = Instant::now();
        run();
        start.elapsed().as_secs_f64()
    };
    let mut times: Vec<f64> = (0..9).map(time).collect();
    times.sort_by(f64::total_cmp);
    bytes as f64 / times[4] / 1e9
}

/// A tiled field on the host and on the device, and room for it to be decoded on both.
struct Bench<'a> {
    field: &'a Field,
    shape: Shape,
    values: Vec<u8>,
    expected: Vec<u8>,
    input: DeviceArray,
    output: DeviceArray,
    cuzfp: CuZfp,
}

/// A field's chunks, coded on the CPU.
struct Coded {
    codec: Codec,
    /// Where each starts in the field, in bytes.
    origins: Vec<usize>,
    streams: Vec<Range<usize>>,
    bytes: Vec<u8>,
}

impl Bench<'_> {
    fn strides(&self) -> [isize; 4] {
        Layout::dense(Memory::Host, 0, Element::UInt8, self.shape.size()).strides
    }

    /// The chunk at `base` in an array of the field's shape.
    fn chunk_at(&self, codec: &Codec, memory: Memory, base: usize) -> Layout {
        Layout { strides: self.strides(), ..Layout::dense(memory, base, codec.element(), codec.header.shape.size()) }
    }

    /// Also decodes them into `expected`.
    fn code(&mut self, header: Header) -> Coded {
        let chunk = header.shape;
        let (codec, strides, mut origins) = (Codec { trailer: false, ..Codec::new(header) }, self.strides(), vec![0]);
        for (axis, stride) in strides.into_iter().enumerate() {
            let starts = (0..self.shape.size()[axis]).step_by(chunk.size()[axis]);
            let step = stride as usize * header.scalar.bytes();
            origins = starts.flat_map(|start| origins.iter().map(move |origin| origin + start * step)).collect();
        }
        let (outer, inner) = if origins.len() > 16 { (settings().threads, 1) } else { (1, settings().threads) };
        let arrays = [self.values.as_ptr() as usize, self.expected.as_mut_ptr() as usize];
        let chunks = pool::map(origins.len(), outer, |index| {
            let [values, expected] = arrays.map(|start| self.chunk_at(&codec, Memory::Host, start + origins[index]));
            // SAFETY: the chunks tile both arrays exactly.
            let (values, mut expected) = unsafe { (View::new(values), ViewMut::new(expected)) };
            let mut dense = vec![0; header.chunk_bytes()];
            array::copy(&values, &mut ViewMut::dense(&mut dense, values.element, values.counts));
            let values = View::dense(&dense, values.element, values.counts);
            let bits = cpu::encode_chunk(&codec, &values, inner).unwrap().into_vec().unwrap();
            cpu::decode_chunk(&codec, &bits, None, &Window::whole(&chunk), &mut expected, inner).unwrap();
            bits
        });
        let (mut bytes, mut streams) = (Vec::new(), Vec::new());
        for chunk in chunks {
            streams.push(bytes.len()..bytes.len() + chunk.len());
            bytes.extend(chunk);
            bytes.resize(bytes.len().next_multiple_of(16), 0);
        }
        Coded { codec, origins, streams, bytes }
    }

    /// Times a decoder that is given the streams' address, and checks its output.
    fn time_decoder(&self, queue: &mut Queue, coded: &Coded, mut decode: impl FnMut(&mut Queue, u64)) -> f64 {
        let (staged, streams) = queue.streams(coded.bytes.len()).unwrap();
        staged.copy_from_slice(&coded.bytes);
        queue.upload_streams(0..coded.bytes.len()).unwrap();
        // SAFETY: the array has the field's size.
        unsafe { queue.fill(self.output.address, self.values.len(), 0xa5) }.and_then(|()| queue.wait()).unwrap();
        let speed = speed(self.values.len(), || decode(queue, streams));
        assert!(queue.fetch::<u8>(self.output.address, self.values.len()).unwrap() == self.expected, "wrong values");
        speed
    }

    /// The chunks to decode, whose streams have been uploaded to this address.
    fn chunks(&self, coded: &Coded, streams: u64) -> Vec<Chunk<'static>> {
        let chunk = |(stream, &origin): (&Range<usize>, &usize)| Chunk {
            stream: streams + stream.start as u64,
            length: stream.len(),
            index: None,
            longest: u32::MAX,
            rest: Rest::Kept(None),
            window: Window::whole(&coded.codec.header.shape),
            cells: self.output.address + origin as u64,
        };
        coded.streams.iter().zip(&coded.origins).map(chunk).collect()
    }

    /// Our GB/s: decoding, then encoding.
    fn ours(&self, queue: &mut Queue, coded: &Coded) -> [f64; 2] {
        let mut chunks = None;
        let decode = self.time_decoder(queue, coded, |queue, streams| {
            let chunks = chunks.get_or_insert_with(|| self.chunks(coded, streams));
            // SAFETY: they are made from the uploaded streams, and tile the array exactly.
            unsafe { queue.decode(&coded.codec, chunks, self.strides()) }.unwrap();
            queue.wait().unwrap();
        });
        let memory = Memory::Device(self.input.device.ordinal);
        let source = |&origin: &usize| self.chunk_at(&coded.codec, memory, self.input.address as usize + origin);
        let sources: Vec<_> = coded.origins.iter().map(source).collect();
        let mut streams = Vec::new();
        let encode = speed(self.values.len(), || {
            // SAFETY: the chunks tile the input exactly.
            streams = unsafe { queue.encode(&coded.codec, &sources) }.unwrap();
            queue.wait().unwrap();
        });
        let streams: Vec<_> = streams.into_iter().map(|stream| stream.expect("a clean chunk")).collect();
        let bytes = queue.download_streams(streams[streams.len() - 1].end).unwrap();
        let is_same = |(ours, expected): (Range<usize>, &Range<usize>)| bytes[ours] == coded.bytes[expected.clone()];
        assert!(streams.into_iter().zip(&coded.streams).all(is_same), "wrong streams");
        [decode, encode]
    }

    /// cuZFP's GB/s on the whole field at a fixed rate: decoding, then encoding.
    fn peer(&self, queue: &mut Queue, coded: &Coded) -> [f64; 2] {
        let size = [0, 1, 2].map(|axis| if axis < self.shape.rank() { self.shape.size()[axis] as u32 } else { 0 });
        let (width, bits) = (self.field.scalar.bits(), coded.codec.header.params.max_bits);
        // SAFETY: both arrays hold the field, and so its stream too.
        let call =
            |decode, cells, stream| assert_eq!(unsafe { (self.cuzfp)(decode, width, &size, bits, cells, stream) }, 0);
        let decode = self.time_decoder(queue, coded, |_, streams| call(1, self.output.address, streams));
        [decode, speed(self.values.len(), || call(0, self.input.address, self.output.address))]
    }
}

/// A float32 field as integers that are zero outside a disc in x and y. Blocks of zeros have no
/// head to tell where they start, which makes this the scan's hardest case.
fn integers_in_a_disc(field: &Field) -> Field {
    let ([width, height, ..], scale) = (field.shape.size(), 1e4 / field.range());
    let integer = |(at, &bytes): (usize, &[u8; 4])| {
        let [x, y] =
            [(at % width, width), (at / width % height, height)].map(|(at, size)| at as f64 / size as f64 - 0.5);
        let value = if x.hypot(y) < 0.35 { f64::from(f32::from_le_bytes(bytes)) * scale } else { 0.0 };
        (value as i32).to_le_bytes()
    };
    let values = field.values.as_chunks().0.iter().enumerate().flat_map(integer).collect();
    Field { name: "disc_of_integers_i32".into(), scalar: Scalar::I32, shape: field.shape, values }
}

fn cube(rank: usize, bytes: usize, width: usize) -> Shape {
    let power = (bytes / width).ilog2() as usize;
    Shape::new(&(0..rank).map(|axis| 1 << ((power + rank - 1 - axis) / rank)).collect::<Vec<_>>()).unwrap()
}

/// A name and a header for each row of a field of this shape. At a fixed rate the field is one chunk.
fn rows(field: &Field, shape: Shape) -> Vec<(String, Header)> {
    let (rank, scalar, tolerance) = (shape.rank(), field.scalar, field.range() * 1e-3);
    let header = |chunk, mode| Header::new(scalar, chunk, mode).unwrap();
    let chunk = |mebibytes: usize| cube(rank, mebibytes << 20, scalar.bytes());
    let rates = [2.0, 4.0, 8.0, 16.0].into_iter().filter(|&rate| rank > 1 || rate >= 8.0);
    let mut rows: Vec<_> = rates.map(|rate| (format!("rate {rate}"), header(shape, Mode::Rate(rate)))).collect();
    for (name, mode) in [("accuracy", Mode::Accuracy(tolerance)), ("precision", Mode::Precision(16))] {
        let sizes: &[usize] = if rank == 3 { &[1, 64] } else { &[1] };
        rows.extend(sizes.iter().map(|&size| (format!("{name}, {size} MiB"), header(chunk(size), mode))));
    }
    if scalar.is_float() {
        rows.push(("quantized, 1 MiB".into(), Header::quantized(scalar, chunk(1), tolerance).unwrap()));
    }
    rows.push(("reversible, 1 MiB".into(), header(chunk(1), Mode::Reversible)));
    rows
}

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let device = match Device::chosen() {
        Ok(device) => device,
        Err(error) => return println!("skipped: {error}"),
    };
    let path = std::env::var_os("CUZFP").expect("CUZFP names the library that `make cuzfp` builds");
    // SAFETY: the library is built from `cuzfp.cu`, which has this signature. It is never unloaded.
    let cuzfp =
        unsafe { *Box::leak(Box::new(libloading::Library::new(path).unwrap())).get::<CuZfp>(b"cuzfp").unwrap() };
    println!("{}; GB/s of values. Variable rates meet cuZFP at the same bits per value.", device.name);
    println!(
        "{:42}{:>6}{:>8}{:>7}{:>7}{:>7}{:>8}{:>7}{:>7}",
        "", "bits", "decode", "cuZFP", "ratio", "memset", "encode", "cuZFP", "ratio"
    );

    let mut fields = oracle::fields::real();
    fields.retain(|field| !field.name.contains("fill"));
    fields.extend(fields.iter().find(|field| field.shape.rank() == 4).map(integers_in_a_disc));
    for field in &fields {
        let (rank, width) = (field.shape.rank(), field.scalar.bytes());
        let (shape, bytes) = (cube(rank, width * CELLS, width), width * CELLS);
        let mut rows = rows(field, shape);
        rows.retain(|row| {
            wanted.is_empty() || wanted.iter().any(|part| format!("{} {}", field.name, row.0).contains(part))
        });
        if rows.is_empty() {
            continue;
        }
        let [input, output] = [(); 2].map(|()| DeviceArray::new(device, bytes).unwrap());
        let mut bench =
            Bench { field, shape, values: field.tile([0; 4], &shape), expected: vec![0; bytes], input, output, cuzfp };
        let run = |queue: &mut Queue| {
            // SAFETY: both arrays have the field's size.
            let memset = unsafe {
                queue.upload_to(bench.input.address, &bench.values)?;
                speed(bytes, || queue.fill(bench.output.address, bytes, 0).and_then(|()| queue.wait()).unwrap())
            };
            for (name, header) in rows {
                let mut coded = bench.code(header);
                let ([decode, encode], bits) = (bench.ours(queue, &coded), 8 * coded.bytes.len() / shape.blocks());
                let has_peer =
                    rank < 4 && field.scalar.is_float() && !header.is_quantized() && header.mode() != Mode::Reversible;
                if has_peer && header.fixed_block_bits().is_none() {
                    let rate = Params { min_bits: bits as u32, max_bits: bits as u32, ..Params::UNLIMITED };
                    coded = bench.code(Header::new(field.scalar, shape, Mode::Expert(rate)).unwrap());
                }
                let peer = has_peer.then(|| bench.peer(queue, &coded));
                let against = |ours: f64, at: usize| {
                    peer.map_or(" ".repeat(14), |peer| format!("{:7.0}{:7.2}", peer[at], ours / peer[at]))
                };
                let (bits, share) = (bits as f64 / shape.block_cells() as f64, 100.0 * decode / memset);
                println!(
                    "{:23}{name:19}{bits:6.1}{decode:8.0}{}{share:6.0}%{encode:8.0}{}",
                    field.name,
                    against(decode, 0),
                    against(encode, 1)
                );
            }
            Ok(())
        };
        device.with_queue(run).unwrap();
    }
}
