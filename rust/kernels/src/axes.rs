//! The few directions along which some vectors differ most.

use crate::exact::{dot, length};
use crate::vectorised;

/// Each round brings the axes nearer to the principal ones. Any orthonormal axes give true bounds.
const ROUNDS: usize = 3;
const LANES: usize = 8;

/// `count` rows that are orthonormal or zero: the direction of `mean`, and then about the principal
/// axes of `sample`, whose rows are centred.
pub(crate) fn principal_axes(sample: &[f32], mean: &[f32], count: usize) -> Vec<f32> {
    let (width, rows) = (mean.len(), sample.len() / mean.len());
    let columns: Vec<_> = (0..width).flat_map(|at| sample[at..].iter().step_by(width)).copied().collect();
    let start = |axis: usize| &sample[axis * rows / count * width..][..width];
    let mut axes: Vec<_> = (0..count).flat_map(start).copied().collect();
    for round in 0..=ROUNDS {
        if round > 0 {
            axes = row_products(&row_products(&axes, sample, width), &columns, rows);
        }
        axes[..width].copy_from_slice(mean);
        orthonormalise(&mut axes, width);
    }
    axes
}

/// Gram-Schmidt, twice over, since once leaves rounding errors that would break the bounds.
fn orthonormalise(axes: &mut [f32], width: usize) {
    for start in (0..axes.len()).step_by(width) {
        let (earlier, rest) = axes.split_at_mut(start);
        let axis = &mut rest[..width];
        for least_kept in [1e-3, 0.5] {
            let before = length(axis);
            for other in earlier.chunks(width) {
                let along = dot(axis, other) as f32;
                axis.iter_mut().zip(other).for_each(|(value, other)| *value -= along * other);
            }
            let after = length(axis);
            let scale = if after > (least_kept * before).max(1e-15) { after.recip() as f32 } else { 0.0 };
            axis.iter_mut().for_each(|value| *value *= scale);
        }
    }
}

/// The product of each row of `left` with each row of `right`, a row of `left` at a time.
pub(crate) fn row_products(left: &[f32], right: &[f32], width: usize) -> Vec<f32> {
    let (rows, columns) = (left.len() / width, right.len() / width);
    let mut products = vec![0.0; rows * columns];
    for (row, column) in itertools::iproduct!((0..rows).step_by(3), (0..columns).step_by(4)) {
        let left = std::array::from_fn(|at| &left[(row + at).min(rows - 1) * width..][..width]);
        let right = std::array::from_fn(|at| &right[(column + at).min(columns - 1) * width..][..width]);
        let tile = vectorised(
            #[inline(always)]
            || tile(left, right),
        );
        for (row, tile) in (row..rows).zip(tile) {
            products[row * columns..][column..columns].iter_mut().zip(tile).for_each(|(out, sum)| *out = sum);
        }
    }
    products
}

#[inline(always)]
fn tile(left: [&[f32]; 3], right: [&[f32]; 4]) -> [[f32; 4]; 3] {
    let (left, right) = (left.map(<[f32]>::as_chunks::<LANES>), right.map(<[f32]>::as_chunks::<LANES>));
    let mut sums = [[[0.0; LANES]; 4]; 3];
    for at in 0..left[0].0.len() {
        let (left, right) = (left.map(|row| row.0[at]), right.map(|row| row.0[at]));
        for row in 0..3 {
            for column in 0..4 {
                for lane in 0..LANES {
                    sums[row][column][lane] += left[row][lane] * right[column][lane];
                }
            }
        }
    }
    // Seeing what follows, the compiler would vectorise across the sums and not along them.
    let sums = std::hint::black_box(sums);
    std::array::from_fn(|row| {
        std::array::from_fn(|column| {
            let rest = left[row].1.iter().zip(right[column].1).map(|(a, b)| a * b);
            sums[row][column].into_iter().chain(rest).sum()
        })
    })
}
