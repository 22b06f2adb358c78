//! The quantised vectors of a table, which are mapped from its files or built once they would pay.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::exec_err;
use datafusion::error::Result;
use itertools::Itertools;
use mmkg_kernels::{Quantized, Segment, Vectors};

use super::gather::{ROWS_PER_REQUEST, converted};
use super::parts::part_of;
use super::resident::has_room_for_vectors;
use super::table::CodePart;
use super::{Resident, Table};
use crate::guard::Guard;

/// The quantised vectors of one column of a part.
#[derive(Debug, Default)]
pub(super) struct Codes {
    quantized: Resident<Quantized>,
    /// Rows scored exactly, which count towards quantising them all.
    scored: AtomicUsize,
    /// See [`Table::newest_vectors`].
    full: Resident<ArrayRef>,
}

impl Table {
    /// The numbers in each vector of a column, if that is fixed and it can have codes.
    pub(crate) fn coded_dimension(&self, column: usize) -> Option<usize> {
        let DataType::FixedSizeList(_, size) = self.fields[column].data_type() else { return None };
        Some(*size as usize).filter(|size| (1..=Quantized::MOST_DIMENSIONS).contains(size))
    }

    /// Those of some rows that have codes. The rows ascend and count from `origin`, and the first has
    /// the position `first`.
    pub(crate) fn segments<'a>(
        &self,
        column: usize,
        (mut rows, origin): (&'a [u64], u64),
        mut first: usize,
    ) -> Result<Vec<Segment<'a>>> {
        let mut segments = vec![];
        while let Some(row) = rows.first() {
            Guard::check_current()?;
            let part = &self.codes[part_of(&self.codes, (row - origin) as usize)];
            let here;
            (here, rows) = rows.split_at(rows.partition_point(|row| row - origin < part.rows.end as u64));
            if let Some(quantized) = self.quantized_if_worthwhile(part, column, here.len())? {
                segments.push(Segment {
                    quantized,
                    rows: here,
                    origin: origin + part.rows.start as u64,
                    first,
                });
            }
            first += here.len();
        }
        Ok(segments)
    }

    /// The first row and the vectors of the few rows after a store's last file of codes, if any of `rows` is
    /// one. Each small commit put its own in another data file, so they are sooner read than located.
    pub(super) fn newest_vectors(&self, column: usize, rows: &[usize]) -> Result<Option<(usize, ArrayRef)>> {
        let [.., before, last] = &self.codes[..] else { return Ok(None) };
        let is_few = before.is_stored() && !last.is_stored() && last.rows.len() < ROWS_PER_REQUEST;
        if !(is_few
            && self.coded_dimension(column).is_some()
            && rows.iter().any(|row| last.rows.contains(row)))
        {
            return Ok(None);
        }
        let vectors = last[column].full.get_or_load(|| self.scan(column, last.rows.clone()))?;
        Ok(Some((last.rows.start, Arc::unwrap_or_clone(vectors))))
    }

    /// Notes that some rows were scored from their full vectors.
    pub(super) fn count_scored(&self, column: usize, rows: &[usize]) {
        for (part, rows) in &rows.iter().chunk_by(|&&row| part_of(&self.codes, row)) {
            self.codes[part][column].scored.fetch_add(rows.count(), Relaxed);
        }
    }

    fn quantized_if_worthwhile(
        &self,
        part: &CodePart,
        column: usize,
        wanted: usize,
    ) -> Result<Option<Arc<Quantized>>> {
        let (cache, Some(dimension)) = (&part[column], self.coded_dimension(column)) else { return Ok(None) };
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
        if (cache.scored.load(Relaxed) < rows && !would_read_again)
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
        let Some(dimension) = self.coded_dimension(column) else {
            return exec_err!("column `{}` holds no vectors of one length", field.name());
        };
        let is_located = self.payloads[part_of(&self.payloads, rows.start)][column].get().is_some();
        if is_located && self.kept_vectors(column, rows).is_none() {
            let mapped = self.mapped_vectors(column, &rows.clone().collect_vec())?;
            if mapped
                .places
                .iter()
                .zip(rows.clone())
                .all(|(place, row)| place.is_some() || self.deleted.contains(row))
            {
                return Ok(Quantized::new(rows.len(), |row| mapped.get(row), dimension)?);
            }
        }
        let chunks = match self.kept_vectors(column, rows) {
            Some(kept) => vec![kept],
            None => converted(&self.scan_encoded(column, rows.clone())?, field.data_type())?,
        };
        let chunks = chunks.iter().map(|chunk| Vectors::new(chunk)).collect::<Result<Vec<_>, _>>()?;
        let vectors = chunks.iter().flat_map(|it| (0..it.count()).map(|row| it.get(row))).collect_vec();
        Ok(Quantized::new(rows.len(), |row| vectors[row], dimension)?)
    }
}
