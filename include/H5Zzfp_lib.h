/* The filter as a library that is linked into the program, which then needs no HDF5_PLUGIN_PATH. */
#ifndef H5Z_ZFP_LIB_H
#define H5Z_ZFP_LIB_H

#include "H5Zzfp_plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Registers the filter with HDF5, in place of any other ZFP filter. Returns 1, or -1 on failure. */
int H5Z_zfp_initialize(void);

/* Undoes H5Z_zfp_initialize; close the datasets that use the filter first. Returns 1, or -1 on failure. */
int H5Z_zfp_finalize(void);

#ifdef __cplusplus
}
#endif

#endif
