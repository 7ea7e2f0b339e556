!> H5Z-ZFP's Fortran interface; H5Zzfp.h describes each name.
!>
!> Programs may rely on it for the names of iso_c_binding and hdf5, so nothing here is private.
module h5zzfp_props_f
    use, intrinsic :: iso_c_binding
    use hdf5
    use h5zfp_direct_f
    use h5zfp_f
    implicit none

    integer, parameter :: H5Z_FILTER_ZFP = 32013, H5Z_FILTER_ZFP_F = H5Z_FILTER_ZFP

    integer, parameter :: H5Z_FILTER_ZFP_VERSION_MAJOR = 1
    integer, parameter :: H5Z_FILTER_ZFP_VERSION_MAJOR_F = H5Z_FILTER_ZFP_VERSION_MAJOR
    integer, parameter :: H5Z_FILTER_ZFP_VERSION_MINOR = 1
    integer, parameter :: H5Z_FILTER_ZFP_VERSION_MINOR_F = H5Z_FILTER_ZFP_VERSION_MINOR
    integer, parameter :: H5Z_FILTER_ZFP_VERSION_PATCH = 1
    integer, parameter :: H5Z_FILTER_ZFP_VERSION_PATCH_F = H5Z_FILTER_ZFP_VERSION_PATCH

    integer, parameter :: H5Z_ZFP_MODE_RATE = 1, H5Z_ZFP_MODE_RATE_F = H5Z_ZFP_MODE_RATE
    integer, parameter :: H5Z_ZFP_MODE_PRECISION = 2, H5Z_ZFP_MODE_PRECISION_F = H5Z_ZFP_MODE_PRECISION
    integer, parameter :: H5Z_ZFP_MODE_ACCURACY = 3, H5Z_ZFP_MODE_ACCURACY_F = H5Z_ZFP_MODE_ACCURACY
    integer, parameter :: H5Z_ZFP_MODE_EXPERT = 4, H5Z_ZFP_MODE_EXPERT_F = H5Z_ZFP_MODE_EXPERT
    integer, parameter :: H5Z_ZFP_MODE_REVERSIBLE = 5, H5Z_ZFP_MODE_REVERSIBLE_F = H5Z_ZFP_MODE_REVERSIBLE

    integer(c_size_t), parameter :: H5Z_ZFP_CD_NELMTS_MEM = 6, H5Z_ZFP_CD_NELMTS_MEM_F = H5Z_ZFP_CD_NELMTS_MEM
    integer(c_size_t), parameter :: H5Z_ZFP_CD_NELMTS_MAX = 6, H5Z_ZFP_CD_NELMTS_MAX_F = H5Z_ZFP_CD_NELMTS_MAX

    ! An id is HDF5's hid_t, under the name that compilers know to be a C type.
    interface
        integer(c_int) function H5Z_zfp_initialize() bind(c, name="H5Z_zfp_initialize")
            import :: c_int
        end function

        integer(c_int) function H5Z_zfp_finalize() bind(c, name="H5Z_zfp_finalize")
            import :: c_int
        end function

        integer(c_int) function H5Pset_zfp_rate(plist, rate) bind(c, name="H5Pset_zfp_rate")
            import :: c_double, c_int, c_int64_t
            integer(c_int64_t), value :: plist
            real(c_double), value :: rate
        end function

        integer(c_int) function H5Pset_zfp_precision(plist, prec) bind(c, name="H5Pset_zfp_precision")
            import :: c_int, c_int64_t
            integer(c_int64_t), value :: plist
            integer(c_int), value :: prec
        end function

        integer(c_int) function H5Pset_zfp_accuracy(plist, acc) bind(c, name="H5Pset_zfp_accuracy")
            import :: c_double, c_int, c_int64_t
            integer(c_int64_t), value :: plist
            real(c_double), value :: acc
        end function

        integer(c_int) function H5Pset_zfp_expert(plist, minbits, maxbits, maxprec, minexp) &
            bind(c, name="H5Pset_zfp_expert")
            import :: c_int, c_int64_t
            integer(c_int64_t), value :: plist
            integer(c_int), value :: minbits, maxbits, maxprec, minexp
        end function

        integer(c_int) function H5Pset_zfp_reversible(plist) bind(c, name="H5Pset_zfp_reversible")
            import :: c_int, c_int64_t
            integer(c_int64_t), value :: plist
        end function

        subroutine H5Pset_zfp_rate_cdata(rate, cd_nelmts, cd_values) bind(c, name="H5Pset_zfp_rate_cdata_f")
            import :: c_double, c_int, c_size_t
            real(c_double), value :: rate
            integer(c_size_t) :: cd_nelmts
            integer(c_int) :: cd_values(*)
        end subroutine

        subroutine H5Pset_zfp_precision_cdata(prec, cd_nelmts, cd_values) bind(c, name="H5Pset_zfp_precision_cdata_f")
            import :: c_int, c_size_t
            integer(c_int), value :: prec
            integer(c_size_t) :: cd_nelmts
            integer(c_int) :: cd_values(*)
        end subroutine

        subroutine H5Pset_zfp_accuracy_cdata(acc, cd_nelmts, cd_values) bind(c, name="H5Pset_zfp_accuracy_cdata_f")
            import :: c_double, c_int, c_size_t
            real(c_double), value :: acc
            integer(c_size_t) :: cd_nelmts
            integer(c_int) :: cd_values(*)
        end subroutine

        subroutine H5Pset_zfp_expert_cdata(minbits, maxbits, maxprec, minexp, cd_nelmts, cd_values) &
            bind(c, name="H5Pset_zfp_expert_cdata_f")
            import :: c_int, c_size_t
            integer(c_int), value :: minbits, maxbits, maxprec, minexp
            integer(c_size_t) :: cd_nelmts
            integer(c_int) :: cd_values(*)
        end subroutine

        subroutine H5Pset_zfp_reversible_cdata(cd_nelmts, cd_values) bind(c, name="H5Pset_zfp_reversible_cdata_f")
            import :: c_int, c_size_t
            integer(c_size_t) :: cd_nelmts
            integer(c_int) :: cd_values(*)
        end subroutine
    end interface
end module
