!> Writes a lossless file of each type with h5zfp_write, and reads parts of them back with h5zfp_read.
program direct
    use h5zzfp_props_f
    implicit none

    integer(hsize_t), parameter :: extent(3) = [12, 7, 5]
    integer(hsize_t), parameter :: start(3) = [1, 2, 0], step(3) = [3, 1, 2], plane(3) = [12, 7, 1]
    integer(c_int32_t) :: values(12, 7, 5), corner(4, 3, 2)
    integer(c_int64_t) :: slice(12, 7)
    real(c_float), target :: narrow(12, 7, 5)
    real(c_double) :: halo(0:13, 0:8, 5)
    integer(hid_t) :: dataset
    integer :: cell, status

    values = reshape([(cell, cell=0, 419)], shape(values))
    call h5open_f(status)
    if (H5Z_zfp_initialize() /= 1) error stop 1

    call create("int32.h5", H5T_STD_I32LE); call finish(h5zfp_write(dataset, values))
    call create("int64.h5", H5T_STD_I64LE); call finish(h5zfp_write(dataset, int(values, c_int64_t)))
    call create("real32.h5", H5T_IEEE_F32LE); call finish(h5zfp_write(dataset, real(values, c_float)))
    halo = -1
    halo(1:12, 1:7, :) = values
    call create("real64.h5", H5T_IEEE_F64LE); call finish(h5zfp_write(dataset, halo(1:12, 1:7, :)))

    call open_again("int32.h5")
    if (h5zfp_read(dataset, corner, start, step) /= 0) error stop 2
    if (any(corner /= values(2::3, 3:5, 1:3:2))) error stop 3
    if (h5zfp_read(dataset, slice, start=[0_hsize_t, 0_hsize_t, 3_hsize_t], count=plane) /= 0) error stop 4
    if (any(slice /= values(:, :, 4))) error stop 5

    call open_again("real64.h5")
    if (h5zfp_read(dataset, narrow) /= 0) error stop 6
    if (any(nint(narrow) /= values)) error stop 7
    halo = -1
    if (h5zfp_read(dataset, halo(1:12, 1:7, :)) /= 0) error stop 8
    if (any(nint(halo(1:12, 1:7, :)) /= values) .or. count(halo < 0) /= size(halo) - size(values)) error stop 9

    call fails(h5zfp_read(dataset, halo(:, :, 1)))
    call fails(h5zfp_read(dataset, narrow, start=start(1:2)))
    call fails(h5zfp_read(dataset, narrow, start=-start))
    call fails(h5zfp_read(dataset, narrow, count=plane))
    call fails(h5zfp_read(-1_hid_t, narrow))
    call fails(h5zfp_read_device(dataset, c_loc(narrow), H5ZFP_TYPE_FLOAT32, extent, stream=c_null_ptr))
    call create("device.h5", H5T_IEEE_F32LE)
    call fails(h5zfp_write_device(dataset, c_loc(narrow), H5ZFP_TYPE_OWN, extent))

contains

    subroutine create(path, type)
        character(*), intent(in) :: path
        integer(hid_t), intent(in) :: type
        integer(hid_t) :: dcpl, file, space

        call h5pcreate_f(H5P_DATASET_CREATE_F, dcpl, status)
        call h5pset_chunk_f(dcpl, 3, [8_hsize_t, 4_hsize_t, 4_hsize_t], status)
        if (H5Pset_zfp_reversible(dcpl) /= 0) error stop 10
        call h5fcreate_f(path, H5F_ACC_TRUNC_F, file, status)
        call h5screate_simple_f(3, extent, space, status)
        call h5dcreate_f(file, "v", type, space, dataset, status, dcpl)
        call h5fclose_f(file, status)
    end subroutine

    subroutine finish(outcome)
        integer, intent(in) :: outcome

        if (outcome /= 0) error stop 11
        call h5dclose_f(dataset, status)
    end subroutine

    subroutine open_again(path)
        character(*), intent(in) :: path
        integer(hid_t) :: file

        call h5fopen_f(path, H5F_ACC_RDONLY_F, file, status)
        call h5dopen_f(file, "v", dataset, status)
    end subroutine

    subroutine fails(outcome)
        integer, intent(in) :: outcome

        if (outcome >= 0) error stop 12
        print "(a)", h5zfp_last_error()
    end subroutine
end program
