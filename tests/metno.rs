//! The `hdf5` feature: the filter and the direct calls on `hdf5-metno` datasets.

use h5zfp::{Backend, Error, ErrorKind, Mode, Options};
use hdf5_metno::{Dataset, File, H5Type};
use ndarray::{Array3, ArrayD, arr2, s};

const SHAPE: (usize, usize, usize) = (13, 22, 19);

fn waves() -> Array3<f32> {
    Array3::from_shape_fn(SHAPE, |(z, y, x)| 50.0 * (0.3 * x as f32).sin() * (0.2 * y as f32).cos() + z as f32)
}

fn create<T: H5Type>(file: &File, name: &str, mode: Mode) -> Dataset {
    let builder = h5zfp::with_zfp(file.new_dataset_builder(), mode).unwrap();
    builder.chunk((8, 9, 12)).empty::<T>().shape(SHAPE).create(name).unwrap()
}

/// A file that `fill` has written, opened anew for reading. It has no name any more.
fn written(fill: impl FnOnce(&File)) -> File {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    fill(&File::create(&path).unwrap());
    File::open(&path).unwrap()
}

#[test]
fn reads_equal_those_through_the_filter() {
    let file = written(|file| create::<f32>(file, "v", Mode::Accuracy(0.01)).write(&waves()).unwrap());
    let dataset = file.dataset("v").unwrap();
    let expected: Array3<f32> = dataset.read().unwrap();
    assert!(expected != waves() && (&expected - &waves()).iter().all(|error| error.abs() <= 0.01));

    assert_eq!(h5zfp::read(&dataset, ..), Ok(expected.clone().into_dyn()));
    assert_eq!(h5zfp::read(&dataset, (3..11, .., 13)), Ok(expected.slice(s![3..11, .., 13]).to_owned().into_dyn()));
    let strided = expected.slice(s![2, 1..;5, ..;3]).mapv(f64::from).into_dyn();
    assert_eq!(h5zfp::read(&dataset, s![2, 1..;5, ..;3]), Ok(strided));
    assert_eq!(h5zfp::read::<f32>(&dataset, (4..4, .., 0)).unwrap().shape(), [0, 22]);

    let mut turned = ArrayD::<f32>::zeros(vec![19, 22]);
    h5zfp::read_into(&dataset, (5, .., ..), turned.slice_mut(s![..;-1, ..]).reversed_axes().into_dyn()).unwrap();
    assert_eq!(turned.slice(s![..;-1, ..]).t(), expected.slice(s![5, .., ..]));
}

#[test]
fn options_reach_the_filter() {
    let rain = waves().mapv(|value| value.max(0.0));
    let file = written(|file| {
        let options = Options::default().tight().keep_sign();
        let builder = h5zfp::with_zfp_options(file.new_dataset_builder(), Mode::Accuracy(0.1), options).unwrap();
        builder.chunk((8, 9, 12)).with_data(&rain).create("v").unwrap();
    });
    let read: Array3<f32> = file.dataset("v").unwrap().read().unwrap();
    let largest_error = (&read - &rain).fold(0f32, |largest, error| largest.max(error.abs()));
    assert!((0.09..=0.1).contains(&largest_error), "{largest_error}");
    assert!(read.iter().zip(&rain).all(|(&read, &cell)| if cell == 0.0 { read == 0.0 } else { read >= 0.0 }));
}

#[test]
fn writes_equal_those_through_the_filter() {
    let file = written(|file| {
        create::<f32>(file, "filter", Mode::Rate(8.0)).write(&waves()).unwrap();
        h5zfp::write(&create::<f32>(file, "direct", Mode::Rate(8.0)), .., waves().view().into_dyn()).unwrap();
    });
    let [filter, direct] = ["filter", "direct"].map(|name| file.dataset(name).unwrap());
    assert_eq!(direct.storage_size(), 12 * 8 * 12 * 12);
    assert_eq!(direct.read_raw::<f32>().unwrap(), filter.read_raw::<f32>().unwrap());
}

#[test]
fn a_part_is_written_and_integers_saturate() {
    let file = written(|file| {
        let values = arr2(&[[-900, -3], [7, 900]]).into_dyn();
        h5zfp::write(&create::<i32>(file, "v", Mode::Reversible), (7..9, 8..10, 1), values.view()).unwrap();
    });
    let found = h5zfp::read::<i8>(&file.dataset("v").unwrap(), (7..9, 7..10, 1));
    assert_eq!(found, Ok(arr2(&[[0, -128, -3], [0, 7, 127]]).into_dyn()));
}

#[test]
fn refusals_name_their_cause() {
    let check = |result: h5zfp::Result<()>, cause: &str| {
        assert!(matches!(&result, Err(Error::Refused(text)) if text.contains(cause)), "{result:?}");
    };
    let file = written(|file| {
        let dataset = create::<f64>(file, "v", Mode::Reversible);
        check(h5zfp::write(&dataset, .., waves().view().into_dyn()), "holds float32 and the dataset float64");
    });
    let dataset = file.dataset("v").unwrap();
    check(h5zfp::read::<f64>(&dataset, (13, .., ..)).map(drop), "out of bounds");
    check(h5zfp::read::<i32>(&dataset, ..).map(drop), "cannot be read as int32");
    check(h5zfp::read::<f64>(&dataset, arr2(&[[0, 0, 0]])).map(drop), "not lists of points");
    check(h5zfp::read_into(&dataset, (0, .., ..), waves().view_mut().into_dyn()), "the selection [22, 19]");
    check(h5zfp::write(&dataset, .., waves().mapv(f64::from).view().into_dyn()), "for reading only");
}

#[test]
fn a_reader_outlives_its_file_and_serves_threads() {
    let path = tempfile::NamedTempFile::new().unwrap().into_temp_path();
    create::<f32>(&File::create(&path).unwrap(), "v", Mode::Accuracy(0.01)).write(&waves()).unwrap();
    let dataset = File::open(&path).unwrap().dataset("v").unwrap();
    let once: Array3<f32> = dataset.read().unwrap();
    let expected = ndarray::concatenate![ndarray::Axis(0), once, once];
    let mut reader = h5zfp::Reader::new(&dataset).unwrap();
    reader.append(&dataset).unwrap();
    drop(dataset);

    let check = |reader: &h5zfp::Reader| {
        assert_eq!(reader.read(s![10..20;3, 2, ..]), Ok(expected.slice(s![10..20;3, 2, ..]).to_owned().into_dyn()));
        let mut batch = ArrayD::<f32>::zeros(vec![2, 5, 6, 7]);
        reader.crops(arr2(&[[11, 7, 9], [0, 16, 12]]).view(), batch.view_mut()).unwrap();
        assert_eq!(batch.slice(s![0, .., .., ..]), expected.slice(s![11..16, 7..13, 9..16]));
        assert_eq!(batch.slice(s![1, .., .., ..]), expected.slice(s![..5, 16.., 12..]));
    };
    std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(|| check(&reader))));
    match reader.keep_on_gpu(0) {
        Ok(()) => assert!(reader.held_bytes() > 0),
        Err(error) => {
            assert_eq!(error.kind(), ErrorKind::Gpu);
            assert_ne!(h5zfp::backend(), Backend::Gpu, "{error}");
            // The test harness hides what `eprintln!` prints.
            _ = std::io::Write::write_all(&mut std::io::stderr(), b"SKIPPED keeping chunks on a GPU: there is none\n");
        }
    }
    check(&reader);
    reader.keep_on_host().unwrap();
    drop(path);
    check(&reader);
}

#[test]
fn a_dataset_can_be_quantized() {
    let file = written(|file| {
        let options = Options::default().quantize(true);
        let builder = h5zfp::with_zfp_options(file.new_dataset_builder(), Mode::Accuracy(0.5), options).unwrap();
        builder.chunk((8, 9, 12)).with_data(&waves()).create("v").unwrap();
    });
    assert_eq!(h5zfp::read(&file.dataset("v").unwrap(), ..), Ok(waves().mapv(f32::round_ties_even).into_dyn()));
}
