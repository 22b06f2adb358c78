//! Reading a column at any rows, from memory where it is resident and from the source where not.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{
    Array, ArrayData, ArrayRef, BooleanBufferBuilder, UInt64Array, make_array, new_empty_array,
};
use arrow::buffer::ScalarBuffer;
use arrow::compute::{cast, concat, interleave, take};
use arrow::datatypes::{ArrowNativeType, DataType};
use datafusion::common::exec_err;
use datafusion::error::Result;

use super::resident::{has_room_for_vectors, resident_budget};
use super::table::SEGMENT_ROWS;
use super::{Segment, Table, Tier};

/// One request to the source costs about as much as loading this many rows.
pub(super) const ROWS_PER_REQUEST: usize = 2048;
/// Rows this wide are loaded only once a query, or several, have asked for many of them.
pub(super) const WIDE_ROW_BYTES: usize = 256;

/// For each row, an array and a place in it.
type Places = Vec<(usize, usize)>;

/// Some rows of a column: `values[places[i]]` is the i-th row asked for.
pub(super) struct Picked {
    pub values: ArrayRef,
    pub places: Vec<usize>,
}

impl Table {
    /// The values of a column at some rows, in their order.
    pub(crate) fn gather(&self, column: usize, rows: &[usize]) -> Result<ArrayRef> {
        if rows.is_empty() {
            return Ok(new_empty_array(self.fields[column].data_type()));
        }
        if rows.len() < ROWS_PER_REQUEST
            && self.segments[self.segment_of(rows[0])][column].values.get().is_none()
            && let Some(texts) = self.stored_texts(column, rows)
        {
            return Ok(texts);
        }
        if let Some(vectors) = self.copy_mapped_vectors(column, rows)? {
            return Ok(vectors);
        }
        let plain = match self.fields[column].data_type().primitive_width() {
            Some(4) => self.gather_plain::<u32>(column, rows)?,
            Some(8) => self.gather_plain::<u64>(column, rows)?,
            _ => None,
        };
        if let Some(values) = plain {
            return Ok(values);
        }
        let segment = &self.segments[self.segment_of(rows[0])];
        if rows.iter().fold(true, |all, row| all & segment.rows.contains(row)) {
            return arrange(match self.values_if_worthwhile(segment, column, rows.len())? {
                Some(values) => {
                    Picked { values, places: rows.iter().map(|row| row - segment.rows.start).collect() }
                }
                None => self.request(column, rows)?,
            });
        }
        let (arrays, places) = self.pick(column, rows)?;
        Ok(interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &places)?)
    }

    /// Numbers or times as wide as `T`, in one pass, if all the rows are resident.
    fn gather_plain<T: ArrowNativeType>(&self, column: usize, rows: &[usize]) -> Result<Option<ArrayRef>> {
        if rows.len() <= 64 * self.segments.len() {
            return Ok(None);
        }
        // A segment's first row, its values if they are resident, and its nulls if it has any.
        let part = |segment: &Arc<Segment>| {
            let Some(data) = segment[column].values.get().map(|it| it.to_data()) else {
                return (segment.rows.start, ScalarBuffer::<T>::from(vec![]), None);
            };
            let values = ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len());
            (segment.rows.start, values, data.nulls().filter(|it| it.null_count() > 0).cloned())
        };
        let parts: Vec<_> = self.segments.iter().map(part).collect();
        let (mut values, mut missing) = (vec![T::default(); rows.len()], vec![]);
        for (at, (value, &row)) in values.iter_mut().zip(rows).enumerate() {
            let (first, own, nulls) = match &parts[row / SEGMENT_ROWS] {
                usual if row - usual.0 < usual.1.len() => usual,
                _ => &parts[self.segment_of(row)],
            };
            let Some(&found) = own.get(row - first) else { return Ok(None) };
            *value = found;
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row - first)) {
                missing.push(at);
            }
        }
        let nulls = (!missing.is_empty()).then(|| {
            let mut is_valid = BooleanBufferBuilder::new(rows.len());
            is_valid.append_n(rows.len(), true);
            missing.into_iter().for_each(|at| is_valid.set_bit(at, false));
            is_valid.finish().into()
        });
        let data = ArrayData::builder(self.fields[column].data_type().clone()).len(rows.len());
        Ok(Some(make_array(data.add_buffer(values.into()).nulls(nulls).build()?)))
    }

    /// Arrays that hold the rows, and each row's (array, place). Resident rows are not copied.
    pub(super) fn pick(&self, column: usize, rows: &[usize]) -> Result<(Vec<ArrayRef>, Places)> {
        let mut places: Vec<_> = rows.iter().map(|&row| (self.segment_of(row), row)).collect();
        let mut wanted = vec![0; self.segments.len()];
        places.iter().for_each(|&(segment, _)| wanted[segment] += 1);

        let mut arrays = vec![];
        let mut array_of = vec![None; self.segments.len()];
        for (number, segment) in self.segments.iter().enumerate() {
            if wanted[number] > 0
                && let Some(values) = self.values_if_worthwhile(segment, column, wanted[number])?
            {
                array_of[number] = Some(arrays.len());
                arrays.push(values);
            }
        }
        let mut missing = vec![];
        for (at, place) in places.iter_mut().enumerate() {
            match array_of[place.0] {
                Some(array) => *place = (array, place.1 - self.segments[place.0].rows.start),
                None => missing.push(at),
            }
        }
        if !missing.is_empty() {
            let picked = self.request(column, &missing.iter().map(|&at| rows[at]).collect::<Vec<_>>())?;
            missing.iter().zip(picked.places).for_each(|(&at, place)| places[at] = (arrays.len(), place));
            arrays.push(picked.values);
        }
        Ok((arrays, places))
    }

    /// Reads some rows from the source in one request, each once.
    pub(super) fn request(&self, column: usize, rows: &[usize]) -> Result<Picked> {
        let mut sorted = rows.to_vec();
        sorted.sort_unstable();
        sorted.dedup();
        let (first, last) = (sorted[0], sorted[sorted.len() - 1]);
        if !self.is_binary(column) && sorted.len() > ROWS_PER_REQUEST && last - first < 2 * sorted.len() {
            let values = self.scan(column, first..last + 1)?;
            return Ok(Picked { values, places: rows.iter().map(|row| row - first).collect() });
        }
        let request = UInt64Array::from_iter_values(sorted.iter().map(|&row| row as u64));
        let values = self.join(column, self.source.take(column, &request)?, sorted.len())?;
        Ok(Picked {
            values,
            places: rows.iter().map(|row| sorted.partition_point(|own| own < row)).collect(),
        })
    }

    /// A whole segment of a column, kept if the budget allows.
    pub(super) fn values(&self, segment: &Segment, column: usize) -> Result<ArrayRef> {
        let load = || {
            let (values, deleted) =
                (self.scan(column, segment.rows.clone())?, self.deleted.count_in(&segment.rows));
            // No query reads a deleted row, and numbers are quicker to gather where none is null.
            Ok(match deleted > 0 && values.null_count() == deleted && values.data_type().is_primitive() {
                true => make_array(values.to_data().into_builder().nulls(None).build()?),
                false => values,
            })
        };
        segment[column].values.get_or_load(load).map(Arc::unwrap_or_clone)
    }

    /// Whether a column has nulls, or is too wide to find out. A store's ids have none.
    pub(crate) fn may_have_nulls(&self, column: usize, is_id: bool) -> Result<bool> {
        if is_id && !self.name.is_empty() {
            return Ok(false);
        }
        for segment in &self.segments {
            let deleted = self.deleted.count_in(&segment.rows);
            if self.row_bytes(column) > 0 || self.values(segment, column)?.logical_null_count() > deleted {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A whole tier of a column, for building an index.
    pub(super) fn tier_values(&self, tier: &Tier, column: usize) -> Result<ArrayRef> {
        match &self.segments[self.segment_of(tier.rows.start)] {
            segment if segment.rows == tier.rows => self.values(segment, column),
            // So many rows of text may be more than 32-bit offsets can address.
            _ if self.fields[column].data_type() == &DataType::Utf8 => {
                let chunks = self.scan_encoded(column, tier.rows.clone())?;
                concatenated(&converted(&chunks, &DataType::LargeUtf8)?)
            }
            _ => self.scan(column, tier.rows.clone()),
        }
    }

    /// Reads a range of a column from the source.
    pub(super) fn scan(&self, column: usize, rows: Range<usize>) -> Result<ArrayRef> {
        self.join(column, self.source.scan(column, rows.clone())?, rows.len())
    }

    /// The same, in the source's own chunks and encoding.
    pub(super) fn scan_encoded(&self, column: usize, rows: Range<usize>) -> Result<Vec<ArrayRef>> {
        let chunks = self.source.scan(column, rows.clone())?;
        self.check_count(column, &chunks, rows.len()).map(|()| chunks)
    }

    fn values_if_worthwhile(
        &self,
        segment: &Segment,
        column: usize,
        wanted: usize,
    ) -> Result<Option<ArrayRef>> {
        let cache = &segment[column];
        if let Some(values) = cache.values.get() {
            return Ok(Some(values.as_ref().clone()));
        }
        let cost = wanted + ROWS_PER_REQUEST;
        let requested = cache.requested.fetch_add(cost, Relaxed) + cost;
        let worthwhile = match self.row_bytes(column) < WIDE_ROW_BYTES {
            // A process that asks a stored table for a few rows may never ask again.
            true => {
                requested >= 2 * ROWS_PER_REQUEST.min(segment.rows.len() / 16)
                    || self.tiers.iter().all(|it| !it.is_stored())
            }
            false => requested >= segment.rows.len() && self.full_vectors_fit(&segment.rows, column),
        };
        (worthwhile && cache.values.would_stay()).then(|| self.values(segment, column)).transpose()
    }

    /// Full vectors must leave room for their quantised form, which spares more reading.
    pub(super) fn full_vectors_fit(&self, rows: &Range<usize>, column: usize) -> bool {
        let width = self.row_bytes(column);
        width * self.num_rows() <= resident_budget() / 2 && has_room_for_vectors(width * rows.len())
    }

    /// The size of a row of a vector column, and 0 for any other.
    pub(crate) fn row_bytes(&self, column: usize) -> usize {
        match self.fields[column].data_type() {
            DataType::FixedSizeList(item, size) => {
                item.data_type().primitive_width().unwrap_or(0) * *size as usize
            }
            _ => 0,
        }
    }

    fn join(&self, column: usize, chunks: Vec<ArrayRef>, rows: usize) -> Result<ArrayRef> {
        self.check_count(column, &chunks, rows)?;
        concatenated(&converted(&chunks, self.fields[column].data_type())?)
    }

    fn check_count(&self, column: usize, chunks: &[ArrayRef], rows: usize) -> Result<()> {
        match chunks.iter().map(|chunk| chunk.len()).sum::<usize>() {
            given if given == rows => Ok(()),
            given => {
                exec_err!("reading column `{}` gave {given} rows, not {rows}", self.fields[column].name())
            }
        }
    }
}

pub(super) fn converted(chunks: &[ArrayRef], data_type: &DataType) -> Result<Vec<ArrayRef>> {
    Ok(chunks.iter().map(|chunk| cast(chunk, data_type)).collect::<Result<_, _>>()?)
}

fn concatenated(chunks: &[ArrayRef]) -> Result<ArrayRef> {
    Ok(concat(&chunks.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
}

/// The picked rows as one array, which is a slice where they are consecutive.
pub(super) fn arrange(Picked { values, places }: Picked) -> Result<ArrayRef> {
    let sliceable = !values.data_type().is_nested() || places.len() == values.len();
    if sliceable && places.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
        return Ok(values.slice(places[0], places.len()));
    }
    let places = UInt64Array::from(places.into_iter().map(|place| place as u64).collect::<Vec<_>>());
    Ok(take(&values, &places, None)?)
}
