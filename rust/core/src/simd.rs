//! Loops compiled once for each instruction set, and chosen at run time.
//!
//! They are plain Rust with a fixed order of operations, so every instruction set gives the same bits.

/// Compiles a block for each instruction set. What it calls must be inlined to benefit.
macro_rules! vectorized {
    ($body:block) => {
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use vectorized;

/// Independent partial sums, enough to fill the widest registers twice.
const LANES: usize = 16;

#[inline(always)]
fn sum_of_terms(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    assert_eq!(a.len(), b.len());
    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [0.0; LANES];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..LANES {
            lanes[lane] += term(a[lane], b[lane]);
        }
    }
    a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a, b)).sum::<f64>() + lanes.iter().sum::<f64>()
}

pub(crate) fn sum(values: &[f64]) -> f64 {
    vectorized!({ sum_of_terms(values, values, |value, _| value) })
}

pub(crate) fn dot(a: &[f64], b: &[f64]) -> f64 {
    vectorized!({ sum_of_terms(a, b, |a, b| a * b) })
}

/// ‖(a − b)·scale‖², subtracting first so that equal values give exactly zero.
pub(crate) fn squared_distance(a: &[f64], b: &[f64], scale: f64) -> f64 {
    vectorized!({ sum_of_terms(a, b, |a, b| ((a - b) * scale).powi(2)) })
}

/// The Euclidean norm, even where the squares would overflow or vanish.
pub(crate) fn norm(values: &[f64]) -> f64 {
    let squared = dot(values, values);
    if (1e-280..1e280).contains(&squared) {
        return squared.sqrt();
    }
    values.iter().fold(0.0, |norm, &value| value.hypot(norm))
}

pub(crate) fn add_to(total: &mut [f64], terms: &[f64]) {
    vectorized!({ total.iter_mut().zip(terms).for_each(|(total, term)| *total += term) })
}

/// eˣ for x ≤ 0, to a few units in the last place, without the branches that keep `f64::exp` scalar.
#[inline(always)]
pub(crate) fn exp(x: f64) -> f64 {
    // Adding this rounds to an integer and leaves it in the low bits.
    const ROUNDER: f64 = 1.5 * (1u64 << 52) as f64;
    // ln 2 in two parts, the first short enough for its multiples to be exact.
    const LN_2_HIGH: f64 = f64::from_bits(std::f64::consts::LN_2.to_bits() >> 21 << 21);
    const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
    const LOWEST: f64 = -700.0;
    const TAYLOR: [f64; 13] = {
        let mut terms = [1.0; 13];
        let mut power = 1;
        while power < terms.len() {
            terms[power] = terms[power - 1] / power as f64;
            power += 1;
        }
        terms
    };

    let rounded = x * std::f64::consts::LOG2_E + ROUNDER;
    let exponent = rounded - ROUNDER;
    let r = x - exponent * LN_2_HIGH - exponent * LN_2_LOW;
    // Estrin's scheme: its short chains of dependent operations overlap.
    let (r2, r4) = (r * r, (r * r) * (r * r));
    let cubic = |k: usize| (TAYLOR[k] + TAYLOR[k + 1] * r) + (TAYLOR[k + 2] + TAYLOR[k + 3] * r) * r2;
    let series = (cubic(0) + cubic(4) * r4) + (cubic(8) + TAYLOR[12] * r4) * (r4 * r4);
    let power_of_two = f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52);
    if x < LOWEST { 0.0 } else { series * power_of_two }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_matches_the_standard_library() {
        for step in 0..200_000 {
            let x = -3.5e-3 * f64::from(step);
            assert!((exp(x) / x.exp() - 1.0).abs() < 1e-15, "at {x}");
        }
        assert_eq!([exp(0.0), exp(-800.0), exp(-1e300), exp(f64::NEG_INFINITY)], [1.0, 0.0, 0.0, 0.0]);
    }

    #[test]
    fn norm_survives_extreme_scales() {
        for scale in [1e-300, 1.0, 1e300] {
            assert!((norm(&[3.0 * scale, -4.0 * scale]) / (5.0 * scale) - 1.0).abs() < 1e-15);
        }
    }
}
