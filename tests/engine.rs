//! The engine's two ways in, and the public chunk codec over them, with no HDF5.

use std::io::Write;

use h5zfp::internal::array::ViewMut;
use h5zfp::internal::codec::{Bytes, Codec, Content, Decoding, Storage, Stored};
use h5zfp::internal::engine::{self, Plan};
use h5zfp::internal::{array::Memory, cpu};
use h5zfp::{ChunkCodec, ErrorKind};
use oracle::cases::{self, for_seeds};

#[test]
fn the_chunk_codec_gives_zfps_bytes_and_bits() {
    for_seeds(100, |rng| {
        let header = cases::header(rng, 3000);
        let codec = ChunkCodec::new(&header.to_words().unwrap()).unwrap();
        let values = cases::to_bytes(&header, &cases::ordinary_cells(rng, &header));
        let theirs = oracle::encode(&header, &values);
        // Any trailer comes after zfp's own stream.
        let ours = codec.encode(&values).unwrap();
        assert!(ours.len() > theirs.bytes().len() || theirs.equals(&ours), "{header:?}");

        let mut decoded = vec![0xa5; codec.value_bytes()];
        codec.decode(theirs.bytes(), &mut decoded).unwrap();
        assert!(decoded == oracle::decode(&header, false, theirs.bytes()), "{header:?}");
    });
}

#[test]
fn the_chunk_codecs_errors_have_kinds() {
    let rate_8 = [0x1010_5111, 0x0570_667a, 0x0000_00f2, 0x01f0_0000];
    let codec = ChunkCodec::new(&rate_8).unwrap();
    assert_eq!(ChunkCodec::new(&[3, 0, 0, 0]).unwrap_err().kind(), ErrorKind::Damaged);
    assert_eq!(codec.decode(&[0; 15], &mut [0; 64]).unwrap_err().kind(), ErrorKind::Damaged);
    assert_eq!(codec.decode(&[0; 16], &mut [0; 60]).unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(codec.encode(&[0; 68]).unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!(codec.encode(&[0; 64]).unwrap(), [0; 16]);
}

#[test]
fn one_batch_mixes_codecs_files_indices_and_destinations() {
    for_seeds(40, |rng| {
        let mut cases = Vec::new();
        for _ in 0..rng.usize(2..10) {
            let mut header = cases::header(rng, 20_000);
            let values = cases::awkward_values(rng, &mut header);
            let codec = Codec::new(header);
            let chunk = oracle::ours::encode(&codec, &values, 1);
            let window = cases::window(rng, &header.shape);
            let whole = h5zfp::internal::array::Window::whole(&header.shape);
            let expected = cases::select(&header, &window, &oracle::ours::decode(&codec, &chunk, whole, 1).unwrap());
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&[&[0xff; 5], &chunk[..], &[0xff; 9]].concat()).unwrap();
            let survey = cpu::survey(&codec, &Stored::borrowed(&chunk), &mut Default::default()).unwrap();
            cases.push((
                Storage::plain(codec),
                chunk,
                rng.bool().then_some(file),
                rng.bool().then_some(survey),
                window,
                expected,
            ));
        }

        for plan in
            [Plan::one_batch(), Plan::one_by_one(), Plan::pipelined(Memory::Host, cases.len(), 1 << 20, 1 << 20)]
        {
            let mut arrays: Vec<Vec<u8>> = cases.iter().map(|(.., expected)| vec![0xa5; expected.len()]).collect();
            let jobs = cases.iter().zip(&mut arrays).map(|((storage, chunk, file, survey, window, _), array)| {
                let bytes = match file {
                    Some(file) => Bytes::File { file, address: 5, length: chunk.len() },
                    None => Bytes::Host(chunk.into()),
                };
                let content = Content::Coded(Stored { bytes, has_checksum: false, survey: survey.as_ref() });
                Ok(Decoding {
                    storage,
                    content,
                    window: *window,
                    into: ViewMut::dense(array, storage.element, window.counts()),
                })
            });
            engine::decode(&plan, jobs).unwrap();
            assert!(cases.iter().map(|(.., expected)| expected).eq(&arrays));
        }
    });
}
