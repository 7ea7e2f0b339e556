"""The program's own CUDA work goes on undisturbed: its captures, its resets, and its claim on a GPU."""

import pytest

from h5tests.support import auto, process

pytestmark = pytest.mark.gpu
source, run = auto.source, auto.run

CAPTURING = """
    import contextlib, ctypes, pytest
    from concurrent.futures import ThreadPoolExecutor
    driver, context, stream = cuda.driver(), ctypes.c_void_p(), ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxPushCurrent_v2(context) == 0
    # This kind of stream blocks the default one, and this mode of capture forbids the most.
    assert driver.cuStreamCreate(ctypes.byref(stream), 0) == 0
    dataset = h5py.File(args[0], rdcc_nbytes=0)["v"]

    def beside_a_capture(work):
        assert driver.cuStreamBeginCapture_v2(stream, 0) == 0
        with ThreadPoolExecutor(1) as thread:
            thread.submit(work).result()
        assert driver.cuStreamEndCapture(stream, ctypes.byref(ctypes.c_void_p())) == 0
"""


def test_a_graph_capture_survives_work_on_another_thread(gpu, run):
    code = """
    kept = []
    for work in (read, write, read_directly, lambda: kept.append(h5zfp.read(dataset, device="cuda"))):
        beside_a_capture(work)
    assert files.same_bits(cuda.download(kept[0]), expected)
    beside_a_capture(kept.clear)
    """
    run(CAPTURING + code, H5ZFP_BACKEND="gpu")


def test_a_graph_capture_survives_auto_starting_the_gpu(gpu, run):
    run(CAPTURING + """    beside_a_capture(lambda: until("the GPU is ready", read))""")


def test_an_array_whose_stream_is_being_captured_is_refused(gpu, run):
    code = """
    out = cuda.Array(expected)
    for view in (out, out.view(stream=stream.value)):
        beside_a_capture(lambda: pytest.raises(ValueError, h5zfp.read, dataset, out=view).match("captured"))
    """
    run(CAPTURING + code)


@pytest.mark.parametrize("afterwards", ["", "cuda.free_bytes()"], ids=["left alone", "used again"])
def test_the_cpu_carries_on_after_a_device_reset(simulated_gpu, run, afterwards):
    code = f"""
        until("on the GPU took", read)
        dataset = h5py.File(args[0], rdcc_nbytes=0)["v"]
        array = h5zfp.read(dataset, device="cuda")
        assert cuda.driver().cuDevicePrimaryCtxReset_v2(0) == 0
        {afterwards}
        before = h5zfp.stats()["gpu"]
        del array
        until("the program has reset GPU 0", read), read_directly(), write()
        assert h5zfp.stats()["gpu"] == before
        assert files.same_bits(cuda.download(h5zfp.read(dataset, device="cuda")), expected)
    """
    run(code, H5ZFP_LOG="debug")


@pytest.mark.parametrize(("fault", "message"), [("old-gpu", "too old"), ("exclusive", "one process at a time")])
def test_auto_takes_no_context_that_it_should_not(simulated_gpu, run, fault, message):
    code = f"""
        until({message!r}, read), read_directly(), write()
        assert not cuda.has_context()
    """
    run(code, FAKE_CUDA_FAULT=fault)


def test_auto_uses_an_exclusive_gpu_that_the_program_holds(simulated_gpu, run):
    run("""cuda.free_bytes(); until("the GPU is ready", read)""", FAKE_CUDA_FAULT="exclusive")


@pytest.mark.parametrize(("fault", "message"), [("no-memory", "carrying on with the CPU"), ("module", "staying on")])
def test_auto_returns_to_the_gpu_after_a_passing_failure(simulated_gpu, run, fault, message):
    code = f"""
        until({message!r}, read)
        del os.environ["FAKE_CUDA_FAULT"]
        until("on the GPU took", read)
    """
    run(code, FAKE_CUDA_FAULT=fault, H5ZFP_LOG="debug")


def test_a_tensor_on_a_gpu_that_is_not_pytorchs_current_one(simulated_gpu, source):
    code = """
        from types import SimpleNamespace
        from h5tests.support import cuda
        dataset, asked = h5py.File(args[0])["v"], []
        array = h5zfp.read(dataset, 0, device="cuda:1")

        class Tensor:
            __dlpack__, is_cuda, layout, requires_grad = None, True, "strided", False
            device, dtype, shape = "cuda:1", "torch.float32", array.shape
            is_neg = lambda _: False
            stride = lambda _: (array.shape[1], 1)
            data_ptr = lambda _: array.__cuda_array_interface__["data"][0]

        def current_stream(device):
            asked.append(device)
            return SimpleNamespace(cuda_stream=0)

        streams = SimpleNamespace(current_stream=current_stream)
        sys.modules["torch"] = SimpleNamespace(Tensor=Tensor, strided="strided", cuda=streams)
        h5zfp.read(dataset, 5, out=Tensor())
        assert files.same_bits(cuda.download(array), dataset[5]) and asked == ["cuda:1"]
    """
    process.python(code, source, FAKE_CUDA_DEVICES=2)


def test_auto_leaves_the_start_of_cuda_to_a_program_that_has_its_own(gpu, run):
    code = """
    import ctypes
    driver = ctypes.CDLL("libcuda.so" if cuda.IS_SIMULATED else "libcuda.so.1")
    until("has not started CUDA", read)
    if os.fork() == 0:
        os._exit(driver.cuInit(0))
    assert os.wait()[1] == 0
    cuda.driver()
    until("the GPU is ready", read)
    """
    run(code)
