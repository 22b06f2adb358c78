//! The rows that a label or an edge type covers.

use std::sync::Arc;

use arrow::array::{Array, AsArray, BooleanBufferBuilder, UInt64Array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::take;
use datafusion::error::Result;
use itertools::Itertools;
use mmkg_index::{IndexFile, Key, Keys};
use once_cell::race::OnceBox;

use super::gather::ROWS_PER_REQUEST;
use super::{GraphTable, Resident, Table, Tier, element, row_of, table_of};

/// Keeps the rows whose text column holds one of some values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Only {
    pub column: usize,
    pub values: Vec<String>,
}

impl Only {
    fn mask(&self, array: &dyn Array) -> Result<BooleanBuffer> {
        if let Some(dictionary) = array.as_any_dictionary_opt() {
            let by_value = arrow::array::BooleanArray::from(self.mask(dictionary.values())?);
            let (mask, nulls) = take(&by_value, dictionary.keys(), None)?.as_boolean().clone().into_parts();
            return Ok(nulls.map_or(mask.clone(), |nulls| &mask & nulls.inner()));
        }
        Ok(self.among(&Keys::new(array)?))
    }

    fn among(&self, keys: &Keys) -> BooleanBuffer {
        let holds = |row| self.values.iter().any(|value| keys.get(row) == Some(Key::Text(value)));
        BooleanBuffer::collect_bool(keys.count(), holds)
    }

    fn excludes(&self, other: &Self) -> bool {
        self.column == other.column && self.values.iter().all(|value| !other.values.contains(value))
    }
}

/// Groups of conditions. A row must pass one of each group, so with no groups every row does.
pub type Selection = Vec<Vec<Only>>;

fn joined(length: usize, parts: impl Iterator<Item = Result<BooleanBuffer>>) -> Result<BooleanBuffer> {
    let mut whole = BooleanBufferBuilder::new(length);
    for part in parts {
        whole.append_buffer(&part?);
    }
    Ok(whole.finish())
}

impl Table {
    /// Which of a tier's rows are selected.
    pub(super) fn tier_mask(&self, tier: &Tier, selection: &Selection) -> Result<Arc<BooleanBuffer>> {
        let rows = tier.rows.len();
        tier.masks.get(selection).get_or_load(|| {
            let mut all = self.deleted.live(&tier.rows);
            if let Some(stored) = tier.file().and_then(|file| self.stored_mask(file, selection, rows)) {
                return Ok(&all & &stored);
            }
            for group in selection {
                let mut any = BooleanBuffer::new_unset(rows);
                for only in group {
                    any = &any | &self.passing(tier, only)?;
                }
                all = &all & &any;
            }
            Ok(all)
        })
    }

    /// A short tier's column is kept, since one request costs more than its rows do, and labels are many.
    fn passing(&self, tier: &Tier, only: &Only) -> Result<BooleanBuffer> {
        if tier.rows.len() <= ROWS_PER_REQUEST {
            return Ok(only.among(self.key_index(tier, only.column)?.keys()));
        }
        let chunks = self.scan_encoded(only.column, tier.rows.clone())?;
        joined(tier.rows.len(), chunks.iter().map(|chunk| only.mask(chunk)))
    }

    /// A file's column of types, and those of its types that are selected. `None` if the selection
    /// depends on more than that.
    pub(super) fn stored_types<'a>(
        &self,
        file: &'a IndexFile,
        selection: &Selection,
    ) -> Option<(&'a str, Vec<&'a str>)> {
        let stored = file.names().filter_map(|name| match name {
            [kind, column, value] if kind == "type" => Some((column.as_str(), value)),
            _ => None,
        });
        let (columns, types): (Vec<_>, Vec<_>) = stored.unzip();
        let column = *columns.first()?;
        selection.iter().flatten().all(|only| self.fields[only.column].name() == column).then_some(())?;
        let passes = |value: &&String| {
            selection.iter().all(|group| group.iter().any(|only| only.values.contains(value)))
        };
        Some((column, types.into_iter().filter(passes).map(String::as_str).collect()))
    }

    fn stored_mask(&self, file: &IndexFile, selection: &Selection, rows: usize) -> Option<BooleanBuffer> {
        let (column, types) = self.stored_types(file, selection)?;
        let add =
            |any: BooleanBuffer, value| Some(&any | &file.read::<BooleanBuffer>(&["type", column, value])?);
        types.into_iter().try_fold(BooleanBuffer::new_unset(rows), add)
    }
}

/// The selected rows of one table.
#[derive(Debug)]
pub struct Rows {
    pub table: Arc<GraphTable>,
    pub selection: Selection,
    count: OnceBox<usize>,
    tiers: OnceBox<Vec<Arc<Tier>>>,
    mask: Resident<BooleanBuffer>,
    elements: Resident<UInt64Array>,
}

impl Rows {
    pub fn new(table: Arc<GraphTable>, selection: Selection) -> Self {
        Self {
            table,
            selection,
            count: OnceBox::new(),
            tiers: OnceBox::new(),
            mask: Resident::default(),
            elements: Resident::default(),
        }
    }

    fn mask(&self) -> Result<Arc<BooleanBuffer>> {
        let data = &self.table.data;
        let of_tier = |tier: &Arc<Tier>| data.tier_mask(tier, &self.selection).map(Arc::unwrap_or_clone);
        self.mask.get_or_load(|| joined(data.num_rows(), data.tiers.iter().map(of_tier)))
    }

    /// The tiers that hold any of them. The files of the others say nothing of their ends.
    pub(super) fn tiers(&self) -> Result<&[Arc<Tier>]> {
        let find = || -> Result<_> {
            let (data, mut tiers) = (&self.table.data, vec![]);
            for tier in &data.tiers {
                if self.selection.is_empty()
                    || data.tier_mask(tier, &self.selection)?.set_indices().next().is_some()
                {
                    tiers.push(tier.clone());
                }
            }
            Ok(Box::new(tiers))
        };
        Ok(self.tiers.get_or_try_init(find)?)
    }

    pub fn count(&self) -> Result<usize> {
        if self.selection.is_empty() {
            return Ok(self.table.data.num_rows() - self.table.data.deleted.count());
        }
        self.count.get_or_try_init(|| Ok(Box::new(self.mask()?.count_set_bits()))).copied()
    }

    /// Loads what is needed to test elements one at a time.
    pub fn membership(&self) -> Result<Membership> {
        let is_partial = self.count()? < self.table.data.num_rows();
        let mask = is_partial.then(|| self.mask().map(Arc::unwrap_or_clone)).transpose()?;
        Ok(Membership { table: self.table.number, mask })
    }

    /// Every element, in row order.
    pub fn elements(&self) -> Result<Arc<UInt64Array>> {
        self.elements.get_or_load(|| {
            let at = |row| element(self.table.number, row);
            Ok(match self.membership()?.mask {
                Some(mask) => UInt64Array::from_iter_values(mask.set_indices().map(at)),
                None => UInt64Array::from_iter_values((0..self.table.data.num_rows()).map(at)),
            })
        })
    }

    /// Whether their conditions alone keep the two from sharing a row.
    pub fn excludes(&self, other: &Self) -> bool {
        let apart = |(own, other): (&Vec<Only>, &Vec<Only>)| {
            own.iter().cartesian_product(other).all(|(own, other)| own.excludes(other))
        };
        self.table.number != other.table.number
            || self.selection.iter().cartesian_product(&other.selection).any(apart)
    }
}

/// A loaded test for [`Rows`].
#[derive(Clone, Debug)]
pub struct Membership {
    pub table: usize,
    /// `None` if every row is selected.
    pub mask: Option<BooleanBuffer>,
}

impl Membership {
    #[inline]
    pub fn has_row(&self, row: usize) -> bool {
        self.mask.as_ref().is_none_or(|mask| mask.value(row))
    }

    #[inline]
    pub fn contains(&self, element: u64) -> bool {
        table_of(element) == self.table && self.has_row(row_of(element))
    }
}

/// Nodes or edges from any number of tables, each table at most once.
#[derive(Clone, Debug, Default)]
pub struct ElementSet {
    /// How a plan shows the set.
    pub name: String,
    pub parts: Vec<Arc<Rows>>,
}

impl ElementSet {
    pub fn count(&self) -> Result<usize> {
        self.parts.iter().map(|rows| rows.count()).sum()
    }

    /// Every element, as a scan gives them.
    pub fn elements(&self) -> Result<UInt64Array> {
        let parts: Vec<_> = self.parts.iter().map(|part| part.elements()).try_collect()?;
        Ok(match &parts[..] {
            [only] => UInt64Array::clone(only),
            _ => UInt64Array::from_iter_values(parts.iter().flat_map(|it| it.values()).copied()),
        })
    }

    /// Loads a test for the whole set.
    pub fn tester(&self) -> Result<impl Fn(u64) -> bool + Send + use<>> {
        let parts = self.parts.iter().map(|rows| rows.membership()).collect::<Result<Vec<_>>>()?;
        Ok(move |element| parts.iter().any(|part| part.contains(element)))
    }

    /// About `size` elements from all over the set, and the same ones every time.
    pub fn sample(&self, size: usize) -> Result<UInt64Array> {
        let (total, mut sample) = (self.count()?.max(1), vec![]);
        for part in &self.parts {
            let elements = part.elements()?;
            let places = spread(elements.len(), (size * elements.len()).div_ceil(total));
            sample.extend(places.map(|place| elements.value(place)));
        }
        Ok(sample.into())
    }

    /// The numbers of the tables that it draws on.
    pub fn tables(&self) -> impl Iterator<Item = usize> {
        self.parts.iter().map(|rows| rows.table.number)
    }

    /// The part of it that lies in some tables.
    pub fn within(&self, keep: impl Fn(usize) -> bool) -> Self {
        let parts = self.parts.iter().filter(|rows| keep(rows.table.number));
        Self { name: self.name.clone(), parts: parts.cloned().collect() }
    }
}

/// At most `count` ascending places below `length`. They are uneven, so as not to follow a period.
pub(super) fn spread(length: usize, count: usize) -> impl Iterator<Item = usize> {
    let count = count.min(length);
    (0..count).map(move |number| {
        let (first, end) = (number * length / count, (number + 1) * length / count);
        first + ((number as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 33) as usize % (end - first)
    })
}
