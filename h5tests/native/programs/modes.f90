!> Writes the files of modes.c. HDF5's names and the C kinds come through h5zzfp_props_f, as they do in H5Z-ZFP.
program modes
    use h5zzfp_props_f
    implicit none

    integer(c_int) :: words(H5Z_ZFP_CD_NELMTS_MEM)
    integer(c_size_t) :: count = H5Z_ZFP_CD_NELMTS_MEM_F
    integer(hid_t) :: dcpl
    integer :: status

    print "(*(i0, :, 1x))", H5Z_FILTER_ZFP, H5Z_FILTER_ZFP_VERSION_MAJOR, H5Z_FILTER_ZFP_VERSION_MINOR, &
        H5Z_FILTER_ZFP_VERSION_PATCH, H5Z_ZFP_MODE_RATE, H5Z_ZFP_MODE_PRECISION, H5Z_ZFP_MODE_ACCURACY, &
        H5Z_ZFP_MODE_EXPERT, H5Z_ZFP_MODE_REVERSIBLE, H5Z_ZFP_CD_NELMTS_MEM, H5Z_ZFP_CD_NELMTS_MAX
    print "(*(i0, :, 1x))", H5Z_FILTER_ZFP_F, H5Z_FILTER_ZFP_VERSION_MAJOR_F, H5Z_FILTER_ZFP_VERSION_MINOR_F, &
        H5Z_FILTER_ZFP_VERSION_PATCH_F, H5Z_ZFP_MODE_RATE_F, H5Z_ZFP_MODE_PRECISION_F, H5Z_ZFP_MODE_ACCURACY_F, &
        H5Z_ZFP_MODE_EXPERT_F, H5Z_ZFP_MODE_REVERSIBLE_F, H5Z_ZFP_CD_NELMTS_MEM_F, H5Z_ZFP_CD_NELMTS_MAX_F

    call h5open_f(status)
#ifndef PLUGIN
    if (H5Z_zfp_initialize() /= 1) error stop
#endif

    call H5Pset_zfp_rate_cdata(9.5d0, count, words); call write_words("cdata-rate.h5")
    call H5Pset_zfp_precision_cdata(14, count, words); call write_words("cdata-precision.h5")
    call H5Pset_zfp_accuracy_cdata(0.01d0, count, words); call write_words("cdata-accuracy.h5")
    call H5Pset_zfp_expert_cdata(40, 200, 30, -7, count, words); call write_words("cdata-expert.h5")
    call H5Pset_zfp_reversible_cdata(count, words); call write_words("cdata-reversible.h5")

    call new_list()
    call write_file("props-rate.h5", H5Pset_zfp_rate(dcpl, 9.5d0))
    call write_file("props-precision.h5", H5Pset_zfp_precision(dcpl, 14))
    call write_file("props-accuracy.h5", H5Pset_zfp_accuracy(dcpl, 0.01d0))
    call write_file("props-expert.h5", H5Pset_zfp_expert(dcpl, 40, 200, 30, -7))
    call write_file("props-reversible.h5", H5Pset_zfp_reversible(dcpl))

    if (H5Z_zfp_finalize() /= 1) error stop
    call h5close_f(status)

contains

    subroutine new_list()
        call h5pcreate_f(H5P_DATASET_CREATE_F, dcpl, status)
        call h5pset_chunk_f(dcpl, 2, [16_hsize_t, 8_hsize_t], status)
    end subroutine

    subroutine write_words(path)
        character(*), intent(in) :: path
        integer :: outcome

        call new_list()
        call h5pset_filter_f(dcpl, H5Z_FILTER_ZFP, H5Z_FLAG_OPTIONAL_F, count, words, outcome)
        call write_file(path, outcome)
        count = H5Z_ZFP_CD_NELMTS_MEM
    end subroutine

    subroutine write_file(path, outcome)
        character(*), intent(in) :: path
        integer, intent(in) :: outcome
        integer(hsize_t), parameter :: extent(2) = [30, 20]
        integer(hid_t) :: file, space, dataset
        integer :: cell

        if (outcome /= 0) error stop
        call h5fcreate_f(path, H5F_ACC_TRUNC_F, file, status)
        call h5screate_simple_f(2, extent, space, status)
        call h5dcreate_f(file, "v", H5T_NATIVE_DOUBLE, space, dataset, status, dcpl)
        call h5dwrite_f(dataset, H5T_NATIVE_DOUBLE, [(mod(cell*cell, 1009)/7d0, cell=0, 599)], extent, status)
        call h5dclose_f(dataset, status)
        if (status /= 0) error stop
        call h5fclose_f(file, status)
    end subroutine
end program
