/* The little dense linear algebra that the fit needs. Matrices are n by n, row after row. */
#ifndef ANALYSIS_MATRIX_H
#define ANALYSIS_MATRIX_H

#include <stddef.h>

double matrix_dot(const double *a, const double *b, size_t n);

/*
 * Overwrites the lower triangle of a symmetric, positive semi-definite matrix with L, where
 * L L' is the matrix. A variable that depends on those before it is left out: it solves to 0.
 */
void matrix_factor(double *matrix, size_t n);
/* These replace the vector v with the x for which L x = v, and L' x = v. */
void matrix_solve_lower(const double *factor, size_t n, double *vector);
void matrix_solve_upper(const double *factor, size_t n, double *vector);

#endif
