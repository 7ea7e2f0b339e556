/* H5Z-ZFP's constants. */
#ifndef H5Z_ZFP_VERSION_H
#define H5Z_ZFP_VERSION_H

/* The filter's registered id. */
#define H5Z_FILTER_ZFP 32013

/* The release of H5Z-ZFP whose interface and files h5zfp matches. */
#define H5Z_FILTER_ZFP_VERSION_MAJOR 1
#define H5Z_FILTER_ZFP_VERSION_MINOR 1
#define H5Z_FILTER_ZFP_VERSION_PATCH 1

#define H5Z_ZFP_MODE_RATE 1
#define H5Z_ZFP_MODE_PRECISION 2
#define H5Z_ZFP_MODE_ACCURACY 3
#define H5Z_ZFP_MODE_EXPERT 4
#define H5Z_ZFP_MODE_REVERSIBLE 5

/* The most cd_values that a mode takes, and that H5Z-ZFP stores with a dataset. h5zfp may store a seventh. */
#define H5Z_ZFP_CD_NELMTS_MEM 6
#define H5Z_ZFP_CD_NELMTS_MAX 6

#endif
