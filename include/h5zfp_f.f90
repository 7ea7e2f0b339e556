!> What h5zfp adds to H5Z-ZFP's Fortran interface; h5zfp.h describes each name. h5zzfp_props_f gives these too.
module h5zfp_f
    use, intrinsic :: iso_c_binding
    use hdf5, only: hid_t
    implicit none
    private

    public :: h5zfp_last_error, h5zfp_set_missing, h5zfp_get_mode, h5zfp_set_backend, h5zfp_get_backend, h5zfp_get_stats
    public :: h5zfp_last_errno, h5zfp_set_options, h5zfp_get_options

    integer(c_int), parameter, public :: H5ZFP_FAILED = -1, H5ZFP_REFUSED = -3, H5ZFP_NO_GPU = -4, H5ZFP_NO_MEMORY = -5
    integer(c_int), parameter, public :: H5ZFP_MODE_NONE = 0
    integer(c_int), parameter, public :: H5ZFP_TIGHT = 1, H5ZFP_KEEP_SIGN = 2, H5ZFP_QUANTIZE = 4, H5ZFP_NO_QUANTIZE = 8
    integer(c_int), parameter, public :: H5ZFP_OPTIONS_MARK = int(z'68357a00', c_int)
    integer(c_int), parameter, public :: H5ZFP_BACKEND_AUTO = 0, H5ZFP_BACKEND_CPU = 1, H5ZFP_BACKEND_GPU = 2

    type, bind(c), public :: h5zfp_mode
        integer(c_int) :: mode
        real(c_double) :: rate
        integer(c_int) :: precision
        real(c_double) :: accuracy
        integer(c_int) :: minbits, maxbits, maxprec, minexp
    end type

    type, bind(c), public :: h5zfp_counts
        integer(c_int64_t) :: decoded_chunks, decoded_bytes, encoded_chunks, encoded_bytes
    end type

    type, bind(c), public :: h5zfp_stats
        type(h5zfp_counts) :: cpu, gpu
    end type

    !> Takes a real or an integer of 4 or 8 bytes.
    interface h5zfp_set_missing
        module procedure set_missing_real32, set_missing_int32

        integer(c_int) function set_missing_real64(dcpl, value) bind(c, name="h5zfp_set_missing")
            import :: c_double, c_int, c_int64_t
            integer(c_int64_t), value :: dcpl
            real(c_double), value :: value
        end function

        integer(c_int) function set_missing_int64(dcpl, value) bind(c, name="h5zfp_set_missing_int64")
            import :: c_int, c_int64_t
            integer(c_int64_t), value :: dcpl
            integer(c_int64_t), value :: value
        end function
    end interface

    interface
        integer(c_int) function h5zfp_get_mode(dataset, mode) bind(c)
            import :: c_int, c_int64_t, h5zfp_mode
            integer(c_int64_t), value :: dataset
            type(h5zfp_mode), intent(out) :: mode
        end function

        integer(c_int) function h5zfp_set_options(dcpl, options) bind(c)
            import :: c_int, c_int64_t
            integer(c_int64_t), value :: dcpl
            integer(c_int), value :: options
        end function

        integer(c_int) function h5zfp_get_options(dataset, options) bind(c)
            import :: c_int, c_int64_t
            integer(c_int64_t), value :: dataset
            integer(c_int), intent(out) :: options
        end function

        integer(c_int) function h5zfp_set_backend(backend) bind(c)
            import :: c_int
            integer(c_int), value :: backend
        end function

        integer(c_int) function h5zfp_get_backend() bind(c)
            import :: c_int
        end function

        integer(c_int) function h5zfp_get_stats(stats) bind(c)
            import :: c_int, h5zfp_stats
            type(h5zfp_stats), intent(out) :: stats
        end function

        integer(c_int) function h5zfp_last_errno() bind(c)
            import :: c_int
        end function

        type(c_ptr) function c_last_error() bind(c, name="h5zfp_last_error")
            import :: c_ptr
        end function

        integer(c_size_t) function c_strlen(text) bind(c, name="strlen")
            import :: c_ptr, c_size_t
            type(c_ptr), value :: text
        end function
    end interface

contains

    function h5zfp_last_error() result(text)
        character(:), allocatable :: text
        character(kind=c_char), pointer :: letters(:)

        call c_f_pointer(c_last_error(), letters, [c_strlen(c_last_error())])
        text = transfer(letters, repeat(" ", size(letters)))
    end function

    integer(c_int) function set_missing_real32(dcpl, value)
        integer(hid_t), intent(in) :: dcpl
        real(c_float), intent(in) :: value

        set_missing_real32 = set_missing_real64(dcpl, real(value, c_double))
    end function

    integer(c_int) function set_missing_int32(dcpl, value)
        integer(hid_t), intent(in) :: dcpl
        integer(c_int32_t), intent(in) :: value

        set_missing_int32 = set_missing_int64(dcpl, int(value, c_int64_t))
    end function
end module
