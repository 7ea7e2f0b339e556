!> Writes a field with ZFP and reads it back, using only what H5Z-ZFP has too.
program wave
    use hdf5
    use h5zzfp_props_f
    implicit none

    integer, parameter :: nx = 96, ny = 64, nz = 32
    integer(hsize_t), parameter :: extent(3) = [nx, ny, nz], chunk(3) = [32, 32, 32]
    real(c_double), parameter :: tolerance = 1d-3

    real(c_double), allocatable :: written(:, :, :), read_back(:, :, :)
    integer(hid_t) :: dcpl, file, space, dataset
    integer :: x, y, z, status

    allocate (written(nx, ny, nz), read_back(nx, ny, nz))
    do concurrent(x=1:nx, y=1:ny, z=1:nz)
        written(x, y, z) = sin(0.1d0*(x - 1) + 0.05d0*(y - 1) + 0.02d0*(z - 1))
    end do

    call h5open_f(status); call check(status)
    call check(H5Z_zfp_initialize())

    call h5pcreate_f(H5P_DATASET_CREATE_F, dcpl, status); call check(status)
    call h5pset_chunk_f(dcpl, 3, chunk, status); call check(status)
    call check(H5Pset_zfp_accuracy(dcpl, tolerance))

    call h5fcreate_f("wave.h5", H5F_ACC_TRUNC_F, file, status); call check(status)
    call h5screate_simple_f(3, extent, space, status); call check(status)
    call h5dcreate_f(file, "wave", H5T_NATIVE_DOUBLE, space, dataset, status, dcpl); call check(status)
    call h5dwrite_f(dataset, H5T_NATIVE_DOUBLE, written, extent, status); call check(status)
    call h5dclose_f(dataset, status); call check(status)
    call h5sclose_f(space, status); call check(status)
    call h5pclose_f(dcpl, status); call check(status)
    call h5fclose_f(file, status); call check(status)

    call h5fopen_f("wave.h5", H5F_ACC_RDONLY_F, file, status); call check(status)
    call h5dopen_f(file, "wave", dataset, status); call check(status)
    call h5dread_f(dataset, H5T_NATIVE_DOUBLE, read_back, extent, status); call check(status)
    call h5dclose_f(dataset, status); call check(status)
    call h5fclose_f(file, status); call check(status)

    call check(H5Z_zfp_finalize())
    call h5close_f(status); call check(status)

    print "(i0, a)", count(.not. abs(read_back - written) <= tolerance), " values beyond the tolerance"
    if (.not. all(abs(read_back - written) <= tolerance)) error stop

contains

    subroutine check(outcome)
        integer, intent(in) :: outcome

        if (outcome < 0) error stop "wave failed"
    end subroutine
end program
