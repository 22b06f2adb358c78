//! Reading a property of nodes or edges. Plans carry only elements, so this is the one way in
//! to a table's columns, and a payload is read only where a plan calls it.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::value::exact_cast;
use arrow::array::{Array, ArrayRef, AsArray, UInt64Array, new_null_array};
use arrow::compute::interleave;
use arrow::datatypes::{DataType, UInt64Type};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDFImpl, Signature, Volatility};

use crate::storage::Table;
use crate::storage::{GraphTable, VectorRows, row_of, table_of};
use mmkg_fusion::one_value_or_all;

/// One property across the tables that have it. Elements of other tables give null.
#[derive(Clone, Debug)]
pub struct Property {
    name: String,
    pub(crate) columns: Vec<(Arc<GraphTable>, usize)>,
    data_type: DataType,
    signature: Signature,
}

/// The elements of a batch that lie in one table.
pub(crate) struct Share<'a> {
    pub table: &'a Table,
    pub column: usize,
    pub rows: Vec<usize>,
    /// Where each row stands in the batch. Empty if the share is the whole batch.
    positions: Vec<usize>,
}

impl Property {
    /// Each (table, column) is cast to `data_type`.
    pub fn new(name: &str, columns: Vec<(Arc<GraphTable>, usize)>, data_type: DataType) -> Self {
        let mut property = Self {
            name: String::new(),
            columns,
            data_type,
            signature: Signature::any(1, Volatility::Stable),
        };
        property.name = format!("{}[{name}]", if property.is_payload() { "fetch" } else { "get" });
        property
    }

    pub fn is_payload(&self) -> bool {
        self.columns.iter().any(|(table, column)| table.is_payload(*column))
    }

    /// Whether it is the id of every table that it reads.
    pub fn is_id(&self) -> bool {
        self.columns.iter().all(|(table, column)| table.id_column == Some(*column))
    }

    /// Whether every row of the tables that have `other` has a value of this.
    pub fn is_never_null_beside(&self, other: &Self) -> Result<bool> {
        for (table, _) in &other.columns {
            let Some((_, column)) = self.columns.iter().find(|it| it.0.number == table.number) else {
                return Ok(false);
            };
            if table.is_payload(*column)
                || table.data.may_have_nulls(*column, table.id_column == Some(*column))?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The type of each column that it reads.
    pub fn stored_types(&self) -> impl Iterator<Item = &DataType> {
        self.columns.iter().map(|(table, column)| table.data.fields()[*column].data_type())
    }

    /// The size of one value if it is a vector, and otherwise 0.
    pub fn row_bytes(&self) -> usize {
        self.columns.iter().map(|(table, column)| table.data.row_bytes(*column)).max().unwrap_or(0)
    }

    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The property of each element.
    pub fn read(&self, elements: &UInt64Array) -> Result<ArrayRef> {
        self.assemble(elements, &self.data_type, |share| {
            let gather = if self.is_payload() { Table::gather_payloads } else { Table::gather };
            exact_cast(&gather(share.table, share.column, &share.rows)?, &self.data_type)
        })
    }

    /// The length of each element's payload.
    pub fn payload_sizes(&self, elements: &UInt64Array) -> Result<ArrayRef> {
        self.assemble(elements, &DataType::Int64, |share| {
            share.table.payload_sizes(share.column, &share.rows)
        })
    }

    /// The vector of each element, where it lies.
    pub(crate) fn vectors(&self, elements: &UInt64Array) -> Result<VectorRows> {
        let mut vectors = VectorRows::default();
        vectors.places = self.per_element(elements, None, |share| {
            Ok(vectors.adopt(share.table.vectors(share.column, &share.rows)?))
        })?;
        Ok(vectors)
    }

    /// One item for each element, from `compute` for each table's share and `absent` for the rest.
    pub(crate) fn per_element<T: Clone>(
        &self,
        elements: &UInt64Array,
        absent: T,
        mut compute: impl FnMut(&Share) -> Result<Vec<T>>,
    ) -> Result<Vec<T>> {
        let mut items = vec![];
        for share in self.shares(elements) {
            let computed = compute(&share)?;
            if share.positions.is_empty() {
                return Ok(computed);
            }
            items.resize(elements.len(), absent.clone());
            share.positions.iter().zip(computed).for_each(|(&at, item)| items[at] = item);
        }
        items.resize(elements.len(), absent);
        Ok(items)
    }

    fn assemble(
        &self,
        elements: &UInt64Array,
        data_type: &DataType,
        read: impl Fn(&Share) -> Result<ArrayRef>,
    ) -> Result<ArrayRef> {
        let shares = self.shares(elements);
        match shares.as_slice() {
            [] => return Ok(new_null_array(data_type, elements.len())),
            [whole] if whole.positions.is_empty() => return read(whole),
            _ => {}
        }
        let mut arrays = vec![new_null_array(data_type, 1)];
        let mut places = vec![(0, 0); elements.len()];
        for share in &shares {
            share.positions.iter().enumerate().for_each(|(place, &at)| places[at] = (arrays.len(), place));
            arrays.push(read(share)?);
        }
        Ok(interleave(&arrays.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &places)?)
    }

    fn shares(&self, elements: &UInt64Array) -> Vec<Share<'_>> {
        let mut shares = vec![];
        for (table, column) in &self.columns {
            let here = |element: &u64| table_of(*element) == table.number;
            let mut share = Share { table: &table.data, column: *column, rows: vec![], positions: vec![] };
            if elements.null_count() == 0 && elements.values().iter().fold(true, |all, it| all & here(it)) {
                share.rows = elements.values().iter().map(|&element| row_of(element)).collect();
            } else {
                let own =
                    elements.iter().enumerate().filter_map(|(at, it)| Some((at, row_of(it.filter(here)?))));
                (share.positions, share.rows) = own.unzip();
            }
            if !share.rows.is_empty() {
                shares.push(share);
            }
        }
        shares
    }

    fn places(&self) -> impl Iterator<Item = (*const GraphTable, usize)> {
        self.columns.iter().map(|(table, column)| (Arc::as_ptr(table), *column))
    }
}

impl PartialEq for Property {
    fn eq(&self, other: &Self) -> bool {
        self.places().eq(other.places()) && self.data_type == other.data_type
    }
}

impl Eq for Property {}

impl Hash for Property {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.places().for_each(|place| place.hash(state));
    }
}

impl ScalarUDFImpl for Property {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.data_type.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        // One node's vector, compared with many, is read once and not copied for each.
        if let ColumnarValue::Array(elements) = &call.args[0]
            && self.data_type.is_nested()
            && elements.len() > 1
            && elements.null_count() == 0
        {
            let elements = elements.as_primitive::<UInt64Type>();
            if elements.values().iter().all(|&element| element == elements.value(0)) {
                return ScalarValue::try_from_array(&self.read(&elements.slice(0, 1))?, 0)
                    .map(ColumnarValue::Scalar);
            }
        }
        one_value_or_all(&call.args, call.number_rows, |rows| {
            self.read(call.args[0].to_array(rows)?.as_primitive())
        })
    }
}
