//! Scoring stored vectors against one query, without copying them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::DataType;
use datafusion::error::Result;

use super::resident::has_room_for_vectors;
use super::{Segment, Table};
use crate::kernels::{Bounds, Contest, Measure, Quantized, Query, Vectors, fill_in_parallel};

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

    /// Enters rows in a contest of cosines, from quantised vectors where they are resident.
    /// `entrant` names the row at each place.
    pub(crate) fn compete(
        &self,
        (column, rows): (usize, &[usize]),
        query: &[f32],
        contest: &mut Contest,
        entrant: impl Fn(usize) -> usize,
    ) -> Result<()> {
        // Rows from a scan come in a few long stretches. Scattered ones are scored exactly.
        let sorted = rows.is_sorted();
        let mut first = 0;
        while let Some(&row) = rows.get(first) {
            let (segment, rest) = (&self.segments[self.segment_of(row)], &rows[first..]);
            let rows =
                if sorted { &rest[..rest.partition_point(|&row| row < segment.rows.end)] } else { rest };
            let quantized =
                sorted.then(|| self.quantized_if_worthwhile(segment, column, rows.len(), query.len()));
            match quantized.transpose()?.flatten() {
                Some(quantized) => {
                    quantized
                        .compete((rows, segment.rows.start), query, contest, |place| entrant(first + place))?
                }
                None => {
                    for (cosine, place) in
                        self.scores(column, rows, query, Measure::Cosine)?.into_iter().zip(first..)
                    {
                        contest.enter(entrant(place), Bounds::around(cosine));
                    }
                }
            }
            first += rows.len();
        }
        Ok(())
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
