!> Exercises what h5zfp_f adds. Every fifth cell of the files is missing.
program extras
    use h5zzfp_props_f
    implicit none

    integer(hsize_t), parameter :: extent(2) = [16, 16]
    integer(hid_t) :: dcpl
    integer :: status
    type(h5zfp_stats) :: stats

    call h5open_f(status)
    if (H5Z_zfp_initialize() /= 1 .or. len(h5zfp_last_error()) /= 0) error stop 1
    call h5pcreate_f(H5P_DATASET_CREATE_F, dcpl, status)
    call h5pset_chunk_f(dcpl, 2, extent, status)
    if (H5Pset_zfp_rate(dcpl, 16d0) /= 0) error stop 2

    call write_file("real32.h5", h5zfp_set_missing(dcpl, 1e20), real(1e20, c_double))
    call write_file("real64.h5", h5zfp_set_missing(dcpl, -1d30), -1d30)
    call write_file("int32.h5", h5zfp_set_missing(dcpl, -9999), -9999d0)
    call write_file("int64.h5", h5zfp_set_missing(dcpl, -10_c_int64_t**12), -1d12)

    if (h5zfp_get_stats(stats) /= 0) error stop 3
    print "(*(i0, :, 1x))", stats%cpu, stats%gpu
    if (h5zfp_get_backend() /= H5ZFP_BACKEND_CPU) error stop 4
    if (h5zfp_set_backend(H5ZFP_BACKEND_AUTO) /= 0) error stop 5
    if (h5zfp_get_backend() /= H5ZFP_BACKEND_AUTO) error stop 6
    if (h5zfp_set_backend(7) /= H5ZFP_REFUSED) error stop 7
    print "(a)", h5zfp_last_error()

    if (H5Pset_zfp_accuracy(dcpl, 0.3d0) /= 0) error stop 10
    if (h5zfp_set_options(dcpl, H5ZFP_TIGHT + H5ZFP_KEEP_SIGN) /= 0) error stop 11
    call write_file("tight.h5", h5zfp_set_missing(dcpl, -9999), -9999d0)

contains

    subroutine write_file(path, outcome, missing)
        character(*), intent(in) :: path
        integer, intent(in) :: outcome
        real(c_double), intent(in) :: missing
        integer(hid_t) :: file, space, dataset
        type(h5zfp_mode) :: mode
        integer :: cell, options

        if (outcome /= 0) error stop 8
        call h5fcreate_f(path, H5F_ACC_TRUNC_F, file, status)
        call h5screate_simple_f(2, extent, space, status)
        call h5dcreate_f(file, "v", H5T_NATIVE_DOUBLE, space, dataset, status, dcpl)
        call h5dwrite_f(dataset, H5T_NATIVE_DOUBLE, [(merge(missing, 1d0*cell, mod(cell, 5) == 0), cell=0, 255)], &
                        extent, status)
        if (h5zfp_get_mode(dataset, mode) /= 0) error stop 9
        if (h5zfp_get_options(dataset, options) /= 0) error stop 12
        if (options /= merge(H5ZFP_TIGHT + H5ZFP_KEEP_SIGN, 0, path == "tight.h5")) error stop 13
        print "(i0, 1x, f0.1, 1x, i0, 1x, f3.1, 4(1x, i0))", mode
        call h5dclose_f(dataset, status)
        call h5fclose_f(file, status)
    end subroutine
end program
