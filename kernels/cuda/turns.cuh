/* Phases as fixed-point fractions of a turn. They add exactly and in any order, and they wrap by
 * themselves, so a sum of hundreds of large angles is as good as its terms. */
#ifndef QENC_CUDA_TURNS_CUH
#define QENC_CUDA_TURNS_CUH

#include "tiles.cuh"

#include <type_traits>

template <class Real> using turn = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;

template <class Real> static __device__ __forceinline__ turn<Real> turn_of(double radians) {
    constexpr double PER_RADIAN = 0x1.45f306dc9c883p-3, PER_RADIAN_REST = -0x1.6b01ec5417056p-57;
    double turns = fma(radians, PER_RADIAN, -rint(radians * PER_RADIAN));
    turns = fma(radians, PER_RADIAN_REST, turns);
    turns -= rint(turns);
    if constexpr (sizeof(Real) == 4) {
        return (uint32_t)__double2ll_rn(turns * 0x1p32);
    } else {
        return (uint64_t)__double2ll_rn(turns * 0x1p63) << 1;
    }
}

template <class Real, class... Rest>
static __device__ __forceinline__ Real polynomial(Real x, Real lowest, Rest... higher) {
    if constexpr (sizeof...(higher) == 0) {
        return lowest;
    } else {
        return fma(polynomial(x, higher...), x, lowest);
    }
}

/* The cosine and sine of x quarter turns, |x| <= 1. The polynomials are least-squares fits at
 * Chebyshev nodes, good to 1e-8 in single precision and 1e-16 in double before rounding. */
static __device__ __forceinline__ amplitude<float> quarter_turns(float x) {
    return {polynomial(x * x, 1.0F, -1.23370051F, 0.253669143F, -0.0208621882F, 0.000917165482F,
                       -2.36060732e-05F),
            x * polynomial(x * x, 1.57079625F, -0.645963013F, 0.0796874836F, -0.00467107957F,
                           0.000150360313F)};
}

static __device__ __forceinline__ amplitude<double> quarter_turns(double x) {
    return {polynomial(x * x, 1.0, -1.2337005501361693, 0.2536695079010322, -0.02086348076318458,
                       0.0009192602739594559, -2.5202039808424532e-05, 4.7108309942977655e-07,
                       -6.382248916379215e-09, 6.332013622928058e-11),
            x * polynomial(x * x, 1.570796326794895, -0.6459640975061708, 0.07969262624512238,
                           -0.004681754128790079, 0.00016044116309077094, -3.598802254013391e-06,
                           5.6877555912505076e-08, -6.434492793444643e-10)};
}

/* scale * exp(i phase). A phase in the left half of the circle turns by a half, and changes sign.
 */
template <class Real>
static __device__ __forceinline__ amplitude<Real> phasor(turn<Real> phase, Real scale) {
    constexpr uint32_t HALF = 1U << 31, QUARTER = 1U << 30;
    amplitude<Real> unit;
    if constexpr (sizeof(Real) == 4) {
        unit = quarter_turns((float)(int32_t)(phase << 1) * 0x1p-31F);
        scale = __uint_as_float(__float_as_uint(scale) ^ ((phase + QUARTER) & HALF));
    } else {
        const uint32_t sign = ((uint32_t)(phase >> 32) + QUARTER) & HALF;
        unit = quarter_turns((double)(int64_t)(phase << 1) * 0x1p-63);
        scale = __hiloint2double(__double2hiint(scale) ^ sign, __double2loint(scale));
    }
    return {unit.re * scale, unit.im * scale};
}

#endif
