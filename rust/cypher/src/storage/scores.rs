//! Scoring stored vectors against one query, without copying them.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::exec_err;
use datafusion::error::Result;

use super::gather::converted;
use super::parts::part_of;
use super::resident::has_room_for_vectors;
use super::table::CodePart;
use super::{Resident, Table};
use crate::guard::Guard;
use mmkg_kernels::{
    Bounds, Candidates, Measure, Quantized, Query, SegmentScan, Vectors, fill_in_parallel, scan_segments,
};

/// Full vectors that are read at a time where they are not resident.
const SCORED_ROWS: usize = 32_768;

/// The quantised vectors of one column of a part.
#[derive(Debug, Default)]
pub(super) struct Codes {
    quantized: Resident<Quantized>,
    /// Rows scored exactly, which count towards quantising them all.
    scored: AtomicUsize,
}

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

    /// Offers rows as candidates by their cosines, from quantised vectors where they are at hand. The rows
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
            let part = &self.codes[part_of(&self.codes, (row - origin) as usize)];
            let first = first_position + rows.len() - rest.len();
            let here;
            (here, rest) = rest.split_at(rest.partition_point(|row| row - origin < part.rows.end as u64));
            if let Some(quantized) = self.quantized_if_worthwhile(part, column, here.len(), query.len())? {
                scans.extend(SegmentScan::new(
                    quantized,
                    query,
                    (here, origin + part.rows.start as u64),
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
        part: &CodePart,
        column: usize,
        wanted: usize,
        dimension: usize,
    ) -> Result<Option<Arc<Quantized>>> {
        let cache = &part[column];
        if !matches!(self.fields[column].data_type(), DataType::FixedSizeList(_, size) if *size as usize == dimension && dimension > 0)
        {
            return Ok(None);
        }
        let mapped = cache.quantized.mapped(part.file(), |file| file.read(&[self.fields[column].name()]));
        if let Some(quantized) = mapped.or(cache.quantized.get()) {
            return Ok(Some(quantized.clone()));
        }
        // A table that is searched once is quicker to score than to quantise. But where the full
        // vectors will not stay, waiting for a second search would mean reading them all again.
        let rows = part.rows.len();
        let would_read_again = 2 * wanted > rows
            && !self.full_vectors_fit(&part.rows, column)
            && self.kept_vectors(column, &part.rows).is_none();
        if (cache.scored.fetch_add(wanted, Relaxed) < rows && !would_read_again)
            || !has_room_for_vectors(Quantized::bytes_for(rows, dimension))
        {
            return Ok(None);
        }
        cache.quantized.get_or_load(|| self.quantize(column, &part.rows)).map(Some)
    }

    fn kept_vectors(&self, column: usize, rows: &Range<usize>) -> Option<ArrayRef> {
        let segment = &self.segments[self.segment_of(rows.start)];
        let kept = segment[column].values.get().filter(|_| rows.end <= segment.rows.end)?;
        Some(kept.slice(rows.start - segment.rows.start, rows.len()))
    }

    pub(super) fn quantize(&self, column: usize, rows: &Range<usize>) -> Result<Quantized> {
        let field = &self.fields[column];
        let DataType::FixedSizeList(_, dimension @ 1..) = field.data_type() else {
            return exec_err!("column `{}` holds no vectors of one length", field.name());
        };
        let chunks = match self.kept_vectors(column, rows) {
            Some(kept) => vec![kept],
            None => converted(&self.scan_encoded(column, rows.clone())?, field.data_type())?,
        };
        let vectors = chunks.iter().map(|chunk| Vectors::new(chunk)).collect::<Result<Vec<_>, _>>()?;
        Ok(Quantized::new(&vectors, *dimension as usize)?)
    }
}
