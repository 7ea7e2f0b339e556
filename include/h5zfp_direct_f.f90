!> Direct reads and writes, in Fortran's order of axes; h5zfp.h describes them. h5zzfp_props_f gives these names too.
!>
!> `start`, `step` and `count` have one integer(hsize_t) for each axis of the dataset. `start` counts from 0, as it does
!> in h5sselect_hyperslab_f.
module h5zfp_direct_f
    use, intrinsic :: iso_c_binding
    use hdf5, only: h5dget_space_f, h5sclose_f, h5sget_simple_extent_ndims_f, hid_t, hsize_t
    implicit none
    private

    public :: h5zfp_read, h5zfp_write, h5zfp_read_device, h5zfp_write_device

    integer(c_int), parameter, public :: H5ZFP_TYPE_OWN = 0, &
        H5ZFP_TYPE_FLOAT32 = 1, H5ZFP_TYPE_FLOAT64 = 2, H5ZFP_TYPE_FLOAT16 = 3, H5ZFP_TYPE_BFLOAT16 = 4, &
        H5ZFP_TYPE_INT8 = 5, H5ZFP_TYPE_UINT8 = 6, H5ZFP_TYPE_INT16 = 7, H5ZFP_TYPE_UINT16 = 8, &
        H5ZFP_TYPE_INT32 = 9, H5ZFP_TYPE_UINT32 = 10, H5ZFP_TYPE_INT64 = 11, H5ZFP_TYPE_UINT64 = 12, &
        H5ZFP_TYPE_INT4 = 13, H5ZFP_TYPE_UINT4 = 14, H5ZFP_TYPE_INT2 = 15, H5ZFP_TYPE_UINT2 = 16, H5ZFP_TYPE_UINT1 = 17

    !> status = h5zfp_read(dataset, array [, start] [, step] [, count])
    !>
    !> The array is real or integer, of 4 or 8 bytes. `count` defaults to its shape; given, it allows another rank.
    interface h5zfp_read
        module procedure read_real32, read_real64, read_int32, read_int64
    end interface

    !> Takes the arguments of h5zfp_read. The array has the dataset's type.
    interface h5zfp_write
        module procedure write_real32, write_real64, write_int32, write_int64
    end interface

    type, bind(c) :: c_array
        type(c_ptr) :: data
        integer(c_int) :: type
        integer(c_int) :: device = 0
        type(c_ptr) :: strides = c_null_ptr, stream = c_null_ptr
    end type

    abstract interface
        integer(c_int) function c_call(dataset, start, step, count, array) bind(c)
            import :: c_array, c_int, c_int64_t
            integer(c_int64_t), value :: dataset
            integer(c_int64_t), intent(in) :: start(*), step(*), count(*)
            type(c_array), intent(in) :: array
        end function
    end interface

    procedure(c_call), bind(c, name="h5zfp_read") :: c_read
    procedure(c_call), bind(c, name="h5zfp_write") :: c_write

    interface
        integer(c_int) function c_refuse(cause) bind(c, name="h5zfp_refuse")
            import :: c_char, c_int
            character(kind=c_char), intent(in) :: cause(*)
        end function
    end interface

contains

    !> Reads into contiguous CUDA device memory, after the earlier work of `stream`. `type` is an H5ZFP_TYPE_*.
    integer(c_int) function h5zfp_read_device(dataset, data, type, count, start, step, stream) result(status)
        integer(hid_t), intent(in) :: dataset
        type(c_ptr), intent(in) :: data
        integer(c_int), intent(in) :: type
        integer(hsize_t), intent(in) :: count(:)
        integer(hsize_t), intent(in), optional :: start(:), step(:)
        type(c_ptr), intent(in), optional :: stream

        status = in_c_order(c_read, dataset, on_device(data, type, stream), count, start, step)
    end function

    !> Takes the arguments of h5zfp_read_device.
    integer(c_int) function h5zfp_write_device(dataset, data, type, count, start, step, stream) result(status)
        integer(hid_t), intent(in) :: dataset
        type(c_ptr), intent(in) :: data
        integer(c_int), intent(in) :: type
        integer(hsize_t), intent(in) :: count(:)
        integer(hsize_t), intent(in), optional :: start(:), step(:)
        type(c_ptr), intent(in), optional :: stream

        status = in_c_order(c_write, dataset, on_device(data, type, stream), count, start, step)
    end function

    integer(c_int) function read_real32(dataset, array, start, step, count) result(status)
        integer(hid_t), intent(in) :: dataset
        real(c_float), intent(inout), contiguous, target :: array(..)
        integer(hsize_t), intent(in), optional :: start(:), step(:), count(:)

        status = on_host(c_read, dataset, array, H5ZFP_TYPE_FLOAT32, start, step, count)
    end function

    integer(c_int) function read_real64(dataset, array, start, step, count) result(status)
        integer(hid_t), intent(in) :: dataset
        real(c_double), intent(inout), contiguous, target :: array(..)
        integer(hsize_t), intent(in), optional :: start(:), step(:), count(:)

        status = on_host(c_read, dataset, array, H5ZFP_TYPE_FLOAT64, start, step, count)
    end function

    integer(c_int) function read_int32(dataset, array, start, step, count) result(status)
        integer(hid_t), intent(in) :: dataset
        integer(c_int32_t), intent(inout), contiguous, target :: array(..)
        integer(hsize_t), intent(in), optional :: start(:), step(:), count(:)

        status = on_host(c_read, dataset, array, H5ZFP_TYPE_INT32, start, step, count)
    end function

    integer(c_int) function read_int64(dataset, array, start, step, count) result(status)
        integer(hid_t), intent(in) :: dataset
        integer(c_int64_t), intent(inout), contiguous, target :: array(..)
        integer(hsize_t), intent(in), optional :: start(:), step(:), count(:)

        status = on_host(c_read, dataset, array, H5ZFP_TYPE_INT64, start, step, count)
    end function

    integer(c_int) function write_real32(dataset, array, start, step, count) result(status)
        integer(hid_t), intent(in) :: dataset
        real(c_float), intent(in), contiguous, target :: array(..)
        integer(hsize_t), intent(in), optional :: start(:), step(:), count(:)

        status = on_host(c_write, dataset, array, H5ZFP_TYPE_FLOAT32, start, step, count)
    end function

    integer(c_int) function write_real64(dataset, array, start, step, count) result(status)
        integer(hid_t), intent(in) :: dataset
        real(c_double), intent(in), contiguous, target :: array(..)
        integer(hsize_t), intent(in), optional :: start(:), step(:), count(:)

        status = on_host(c_write, dataset, array, H5ZFP_TYPE_FLOAT64, start, step, count)
    end function

    integer(c_int) function write_int32(dataset, array, start, step, count) result(status)
        integer(hid_t), intent(in) :: dataset
        integer(c_int32_t), intent(in), contiguous, target :: array(..)
        integer(hsize_t), intent(in), optional :: start(:), step(:), count(:)

        status = on_host(c_write, dataset, array, H5ZFP_TYPE_INT32, start, step, count)
    end function

    integer(c_int) function write_int64(dataset, array, start, step, count) result(status)
        integer(hid_t), intent(in) :: dataset
        integer(c_int64_t), intent(in), contiguous, target :: array(..)
        integer(hsize_t), intent(in), optional :: start(:), step(:), count(:)

        status = on_host(c_write, dataset, array, H5ZFP_TYPE_INT64, start, step, count)
    end function

    type(c_array) function on_device(data, type, stream) result(array)
        type(c_ptr), intent(in) :: data
        integer(c_int), intent(in) :: type
        type(c_ptr), intent(in), optional :: stream

        array = c_array(data, type, device=1)
        if (present(stream)) array%stream = stream
    end function

    integer(c_int) function on_host(action, dataset, array, type, start, step, count) result(status)
        procedure(c_call) :: action
        integer(hid_t), intent(in) :: dataset
        type(*), target :: array(..)
        integer(c_int), intent(in) :: type
        integer(hsize_t), intent(in), optional :: start(:), step(:), count(:)

        if (.not. present(count)) then
            status = in_c_order(action, dataset, c_array(c_loc(array), type), shape(array, hsize_t), start, step)
        else if (product(count) == size(array, kind=hsize_t)) then
            status = in_c_order(action, dataset, c_array(c_loc(array), type), count, start, step)
        else
            status = c_refuse("the array must have exactly the elements that count selects"//c_null_char)
        end if
    end function

    !> C takes the lengths of the selection's lists on trust, so they are checked here.
    integer(c_int) function in_c_order(action, dataset, array, count, start, step) result(status)
        procedure(c_call) :: action
        integer(hid_t), intent(in) :: dataset
        type(c_array), intent(in) :: array
        integer(hsize_t), intent(in) :: count(:)
        integer(hsize_t), intent(in), optional :: start(:), step(:)
        integer :: axes

        axes = axes_of(dataset)
        if (axes < 0) then
            status = c_refuse("the id is not that of an open dataset"//c_null_char)
        else if (.not. (fits(count) .and. fits(start) .and. fits(step))) then
            status = c_refuse("start, step and count, or without count the array's shape, must each have one "// &
                              "number of 0 or more for each axis of the dataset"//c_null_char)
        else
            status = action(dataset, reversed(start, 0), reversed(step, 1), reversed(count, 0), array)
        end if

    contains

        pure logical function fits(list)
            integer(hsize_t), intent(in), optional :: list(:)

            fits = .true.
            if (present(list)) fits = size(list) == axes .and. all(list >= 0)
        end function

        pure function reversed(list, default)
            integer(hsize_t), intent(in), optional :: list(:)
            integer, intent(in) :: default
            integer(c_int64_t) :: reversed(axes)

            reversed = default
            if (present(list)) reversed = list(axes:1:-1)
        end function
    end function

    !> The dataset's rank, or -1.
    integer function axes_of(dataset) result(axes)
        integer(hid_t), intent(in) :: dataset
        integer(hid_t) :: space
        integer :: status

        axes = -1
        call h5dget_space_f(dataset, space, status)
        if (status < 0) return
        call h5sget_simple_extent_ndims_f(space, axes, status)
        call h5sclose_f(space, status)
    end function
end module
