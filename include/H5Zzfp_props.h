/* Functions that put the filter on a dataset creation property list, in one of zfp's modes. */
#ifndef H5Z_ZFP_PROPS_H
#define H5Z_ZFP_PROPS_H

#include <hdf5.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each makes the filter mandatory, and replaces any mode that the list had. It returns 0, or -1 with the cause on
 * HDF5's error stack. Parameters that do not suit a dataset are refused when it is created. */

/* Spends `rate` bits on each value. */
herr_t H5Pset_zfp_rate(hid_t plist, double rate);
/* Keeps `prec` bit planes of each block. */
herr_t H5Pset_zfp_precision(hid_t plist, unsigned int prec);
/* Keeps every value within `acc` of the original. */
herr_t H5Pset_zfp_accuracy(hid_t plist, double acc);
/* Sets each of zfp's limits on a block: its least and most bits, its most planes, and its lowest plane's exponent. */
herr_t H5Pset_zfp_expert(hid_t plist, unsigned int minbits, unsigned int maxbits, unsigned int maxprec, int minexp);
/* Loses nothing. */
herr_t H5Pset_zfp_reversible(hid_t plist);

/* The setters of H5Zzfp_plugin.h as functions, for languages that have no macros. */
void H5Pset_zfp_rate_cdata_f(double rate, size_t *cd_nelmts, unsigned int *cd_values);
void H5Pset_zfp_precision_cdata_f(unsigned int prec, size_t *cd_nelmts, unsigned int *cd_values);
void H5Pset_zfp_accuracy_cdata_f(double acc, size_t *cd_nelmts, unsigned int *cd_values);
void H5Pset_zfp_expert_cdata_f(unsigned int minbits, unsigned int maxbits, unsigned int maxprec, int minexp,
                               size_t *cd_nelmts, unsigned int *cd_values);
void H5Pset_zfp_reversible_cdata_f(size_t *cd_nelmts, unsigned int *cd_values);

#ifdef __cplusplus
}
#endif

#endif
