/* Macros that pack a mode into the cd_values for H5Pset_filter or nc_def_var_filter. They need no library.
 *
 *     unsigned values[H5Z_ZFP_CD_NELMTS_MEM];
 *     size_t count = H5Z_ZFP_CD_NELMTS_MEM;
 *     H5Pset_zfp_accuracy_cdata(1e-3, count, values);
 *     H5Pset_filter(dcpl, H5Z_FILTER_ZFP, H5Z_FLAG_MANDATORY, count, values);
 *
 * A setter takes the room in `values` from `count`, and leaves there the number of words that it has used. With too
 * little room it does nothing. Word 0 is the mode, word 1 is 0, and the parameters follow; a double takes two words.
 *
 * A getter undoes its setter, and gives 0 for another mode. A dataset stores different words, which h5zfp_get_mode
 * reads.
 */
#ifndef H5Z_ZFP_PLUGIN_H
#define H5Z_ZFP_PLUGIN_H

#include <string.h>

#include "H5Zzfp_version.h"

#define H5Pset_zfp_rate_cdata(rate, count, values) H5ZFP_SET_DOUBLE_(H5Z_ZFP_MODE_RATE, rate, count, values)
#define H5Pget_zfp_rate_cdata(count, values) H5ZFP_GET_DOUBLE_(H5Z_ZFP_MODE_RATE, count, values)

#define H5Pset_zfp_accuracy_cdata(tolerance, count, values)                                                            \
  H5ZFP_SET_DOUBLE_(H5Z_ZFP_MODE_ACCURACY, tolerance, count, values)
#define H5Pget_zfp_accuracy_cdata(count, values) H5ZFP_GET_DOUBLE_(H5Z_ZFP_MODE_ACCURACY, count, values)

#define H5Pset_zfp_precision_cdata(planes, count, values)                                                              \
  do {                                                                                                                 \
    if ((count) >= 3) {                                                                                                \
      (values)[0] = H5Z_ZFP_MODE_PRECISION;                                                                            \
      (values)[1] = 0;                                                                                                 \
      (values)[2] = (unsigned)(planes);                                                                                \
      (count) = 3;                                                                                                     \
    }                                                                                                                  \
  } while (0)
/* The result is a double, as H5Z-ZFP's is. */
#define H5Pget_zfp_precision_cdata(count, values)                                                                      \
  (H5ZFP_HOLDS_(H5Z_ZFP_MODE_PRECISION, 3, count, values) ? (double)(values)[2] : 0.0)

#define H5Pset_zfp_expert_cdata(minbits, maxbits, maxprec, minexp, count, values)                                      \
  do {                                                                                                                 \
    if ((count) >= 6) {                                                                                                \
      (values)[0] = H5Z_ZFP_MODE_EXPERT;                                                                               \
      (values)[1] = 0;                                                                                                 \
      (values)[2] = (unsigned)(minbits);                                                                               \
      (values)[3] = (unsigned)(maxbits);                                                                               \
      (values)[4] = (unsigned)(maxprec);                                                                               \
      (values)[5] = (unsigned)(minexp);                                                                                \
      (count) = 6;                                                                                                     \
    }                                                                                                                  \
  } while (0)
/* For another mode, the four variables keep their values. */
#define H5Pget_zfp_expert_cdata(count, values, minbits, maxbits, maxprec, minexp)                                      \
  do {                                                                                                                 \
    if (H5ZFP_HOLDS_(H5Z_ZFP_MODE_EXPERT, 6, count, values)) {                                                         \
      (minbits) = (values)[2];                                                                                         \
      (maxbits) = (values)[3];                                                                                         \
      (maxprec) = (values)[4];                                                                                         \
      (minexp) = (int)(values)[5];                                                                                     \
    }                                                                                                                  \
  } while (0)

#define H5Pset_zfp_reversible_cdata(count, values)                                                                     \
  do {                                                                                                                 \
    if ((count) >= 1) {                                                                                                \
      (values)[0] = H5Z_ZFP_MODE_REVERSIBLE;                                                                           \
      (count) = 1;                                                                                                     \
    }                                                                                                                  \
  } while (0)
#define H5Pget_zfp_reversible_cdata(count, values) (H5ZFP_HOLDS_(H5Z_ZFP_MODE_REVERSIBLE, 1, count, values) ? 1 : 0)

/* The rest is private. Doubles go through memcpy, since the words have neither their type nor their alignment. */

#define H5ZFP_HOLDS_(mode, needed, count, values) ((count) >= (needed) && (values)[0] == (mode))

#define H5ZFP_SET_DOUBLE_(mode, number, count, values)                                                                 \
  do {                                                                                                                 \
    if ((count) >= 4) {                                                                                                \
      const double h5zfp_number_ = (number);                                                                           \
      (values)[0] = (mode);                                                                                            \
      (values)[1] = 0;                                                                                                 \
      memcpy(&(values)[2], &h5zfp_number_, sizeof h5zfp_number_);                                                      \
      (count) = 4;                                                                                                     \
    }                                                                                                                  \
  } while (0)

#define H5ZFP_GET_DOUBLE_(mode, count, values)                                                                         \
  (H5ZFP_HOLDS_(mode, 4, count, values) ? h5zfp_double_at_(&(values)[2]) : 0.0)

/* This spelling of `inline` also serves C89. */
static __inline__ double h5zfp_double_at_(const void *words) {
  double number;
  memcpy(&number, words, sizeof number);
  return number;
}

#endif
