/* The cd_values macros as functions, for Fortran. */
#include "H5Zzfp.h"

void H5Pset_zfp_rate_cdata_f(double rate, size_t *cd_nelmts, unsigned int *cd_values) {
  H5Pset_zfp_rate_cdata(rate, *cd_nelmts, cd_values);
}

void H5Pset_zfp_precision_cdata_f(unsigned int prec, size_t *cd_nelmts, unsigned int *cd_values) {
  H5Pset_zfp_precision_cdata(prec, *cd_nelmts, cd_values);
}

void H5Pset_zfp_accuracy_cdata_f(double acc, size_t *cd_nelmts, unsigned int *cd_values) {
  H5Pset_zfp_accuracy_cdata(acc, *cd_nelmts, cd_values);
}

void H5Pset_zfp_expert_cdata_f(unsigned int minbits, unsigned int maxbits, unsigned int maxprec, int minexp,
                               size_t *cd_nelmts, unsigned int *cd_values) {
  H5Pset_zfp_expert_cdata(minbits, maxbits, maxprec, minexp, *cd_nelmts, cd_values);
}

void H5Pset_zfp_reversible_cdata_f(size_t *cd_nelmts, unsigned int *cd_values) {
  H5Pset_zfp_reversible_cdata(*cd_nelmts, cd_values);
}
