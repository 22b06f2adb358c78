//! What the tests of the plugin and of the patches share.

use arrow::array::RecordBatch;
use arrow::util::display::array_value_to_string;

use crate::common::{Outcome, clip_rows, payload};

pub const PAYLOAD_BYTES: usize = 50_000;

/// Clip 20 has no payload, and that of clip 21 is empty.
pub fn clips_with_gaps() -> Outcome<RecordBatch> {
    clip_rows(|id| (id != 20).then(|| payload(id, if id == 21 { 0 } else { PAYLOAD_BYTES })))
}

/// Each row's values as text, whatever their types and order.
pub fn sorted_rows(batches: &[RecordBatch]) -> Outcome<Vec<Vec<Option<String>>>> {
    let mut rows = vec![];
    for batch in batches {
        for row in 0..batch.num_rows() {
            let text =
                |at| batch.column(at).is_valid(row).then(|| array_value_to_string(batch.column(at), row));
            rows.push((0..batch.num_columns()).map(|at| text(at).transpose()).collect::<Result<_, _>>()?);
        }
    }
    rows.sort();
    Ok(rows)
}

/// Whether so many bytes are little more than some payloads.
pub fn is_about(bytes: u64, payloads: usize) -> bool {
    (payloads * PAYLOAD_BYTES..(payloads + 2) * PAYLOAD_BYTES).contains(&(bytes as usize))
}
