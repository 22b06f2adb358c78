//! Scoring stored vectors against one query, without copying them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::DataType;
use datafusion::error::Result;

use super::resident::has_room_for_vectors;
use super::{Segment, Table};
use crate::kernels::{Bounds, Measure, Quantized, Query, Vectors, fill_in_parallel};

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
        let vectors = arrays.iter().map(|array| Vectors::new(array)).collect::<Result<Vec<_>>>()?;
        let query = Query::new(query);
        let mut scores = vec![0.0; rows.len()];
        fill_in_parallel(&mut scores, query.len(), |first, scores| {
            for (score, &(array, at)) in scores.iter_mut().zip(&places[first..]) {
                *score = query.measure(vectors[array].get(at), measure)?;
            }
            Ok(())
        })?;
        Ok(scores)
    }

    /// Bounds on each row's cosine with a query, from quantised vectors where they are resident.
    pub(crate) fn cosine_bounds(&self, column: usize, rows: &[usize], query: &[f32]) -> Result<Vec<Bounds>> {
        // Rows from a scan come in a few long runs. Scattered ones are scored exactly.
        if !rows.is_sorted() {
            return self.exact_bounds(column, rows, query);
        }
        let mut bounds = Vec::with_capacity(rows.len());
        let mut rest = rows;
        while let Some(&first) = rest.first() {
            let segment = &self.segments[self.segment_of(first)];
            let run;
            (run, rest) = rest.split_at(rest.partition_point(|&row| row < segment.rows.end));
            match self.quantized_if_worthwhile(segment, column, run.len(), query.len())? {
                Some(quantized) => bounds.extend(quantized.bounds(run, segment.rows.start, query)?),
                None => bounds.extend(self.exact_bounds(column, run, query)?),
            }
        }
        Ok(bounds)
    }

    fn exact_bounds(&self, column: usize, rows: &[usize], query: &[f32]) -> Result<Vec<Bounds>> {
        Ok(self.scores(column, rows, query, Measure::Cosine)?.into_iter().map(Bounds::around).collect())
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
        // A table that is searched once is quicker to score than to quantise.
        let rows = segment.rows.len();
        if cache.scored.fetch_add(wanted, Relaxed) < rows
            || !has_room_for_vectors(Quantized::bytes_for(rows, dimension))
        {
            return Ok(None);
        }
        let quantize = || {
            let values = cache
                .values
                .get()
                .map_or_else(|| self.scan(segment, column), |kept| Ok(kept.as_ref().clone()))?;
            Quantized::new(&Vectors::new(&values)?, dimension)
        };
        cache.quantized.get_or_load(quantize).map(Some)
    }
}
