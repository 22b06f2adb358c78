//! Scoring stored vectors against one query, without copying them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::DataType;
use datafusion::error::Result;

use super::gather::converted;
use super::resident::has_room_for_vectors;
use super::{Segment, Table};
use crate::guard::Guard;
use mmkg_kernels::{
    Bounds, Candidates, Measure, Quantized, Query, SegmentScan, Vectors, fill_in_parallel, scan_segments,
};

/// Full vectors that are read at a time where they are not resident.
const SCORED_ROWS: usize = 32_768;

impl Table {
    /// The exact measure of each row against a query. NaN stands for null.
    pub(crate) fn scores(
        &self,
        column: usize,
        rows: &[usize],
        query: &[f32],
        measure: Measure,
    ) -> Result<Vec<f64>> {
        let (arrays, places) = match self.fields[column].data_type() {
            DataType::FixedSizeList(item, _) | DataType::List(item)
                if item.data_type() == &DataType::Float32 =>
            {
                self.pick(column, rows)?
            }
            // Other types are converted, so only the wanted rows are read.
            _ => (vec![self.gather(column, rows)?], (0..rows.len()).map(|at| (0, at)).collect()),
        };
        let vectors = arrays.iter().map(|array| Vectors::new(array)).collect::<Result<Vec<_>, _>>()?;
        let query = Query::new(query);
        let mut scores = vec![0.0; rows.len()];
        fill_in_parallel(&mut scores, query.dimension(), |first, scores| {
            for (score, &(array, at)) in scores.iter_mut().zip(&places[first..]) {
                *score = query.measure(vectors[array].get(at), measure)?;
            }
            Ok(())
        })?;
        Ok(scores)
    }

    /// Offers rows as candidates by their cosines, from quantised vectors where they are resident. The rows
    /// ascend and count from `origin`, and `candidates` numbers them from `first_position`.
    pub(crate) fn offer(
        &self,
        column: usize,
        (rows, origin): (&[u64], u64),
        query: &[f32],
        (candidates, first_position): (&mut Candidates, usize),
        guard: &Guard,
    ) -> Result<()> {
        let (mut scans, mut rest) = (vec![], rows);
        while let Some(row) = rest.first() {
            guard.check()?;
            let segment = &self.segments[self.segment_of((row - origin) as usize)];
            let first = first_position + rows.len() - rest.len();
            let here;
            (here, rest) = rest.split_at(rest.partition_point(|row| row - origin < segment.rows.end as u64));
            if let Some(quantized) = self.quantized_if_worthwhile(segment, column, here.len(), query.len())? {
                scans.extend(SegmentScan::new(
                    quantized,
                    query,
                    (here, origin + segment.rows.start as u64),
                    first,
                ));
                continue;
            }
            for (chunk, first) in here.chunks(SCORED_ROWS).zip((first..).step_by(SCORED_ROWS)) {
                let chunk: Vec<_> = chunk.iter().map(|row| (row - origin) as usize).collect();
                for (position, cosine) in
                    (first..).zip(self.scores(column, &chunk, query, Measure::Cosine)?)
                {
                    candidates.offer(position, Bounds::around(cosine));
                }
            }
        }
        Ok(scan_segments(&mut scans, candidates)?)
    }

    fn quantized_if_worthwhile(
        &self,
        segment: &Segment,
        column: usize,
        wanted: usize,
        dimension: usize,
    ) -> Result<Option<Arc<Quantized>>> {
        let cache = &segment.columns[column];
        if !matches!(self.fields[column].data_type(), DataType::FixedSizeList(_, size) if *size as usize == dimension && dimension > 0)
        {
            return Ok(None);
        }
        if let Some(quantized) = cache.quantized.get() {
            return Ok(Some(quantized.clone()));
        }
        // A table that is searched once is quicker to score than to quantise. But where the full
        // vectors will not stay, waiting for a second search would mean reading them all again.
        let rows = segment.rows.len();
        let would_read_again =
            2 * wanted > rows && !self.full_vectors_fit(segment, column) && cache.values.get().is_none();
        if (cache.scored.fetch_add(wanted, Relaxed) < rows && !would_read_again)
            || !has_room_for_vectors(Quantized::bytes_for(rows, dimension))
        {
            return Ok(None);
        }
        let quantize = || {
            let chunks = match cache.values.get() {
                Some(kept) => vec![kept.as_ref().clone()],
                None => converted(
                    &self.scan_encoded(column, segment.rows.clone())?,
                    self.fields[column].data_type(),
                )?,
            };
            Ok(Quantized::new(
                &chunks.iter().map(|chunk| Vectors::new(chunk)).collect::<Result<Vec<_>, _>>()?,
                dimension,
            )?)
        };
        cache.quantized.get_or_load(quantize).map(Some)
    }
}
