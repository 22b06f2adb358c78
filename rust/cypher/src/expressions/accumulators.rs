//! What a group keeps of its values: DataFusion's sum, least and greatest, or a list.

use std::any::Any;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, UInt32Array, new_empty_array};
use arrow::compute::{concat, filter, is_not_null, take};
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::functions_aggregate::{min_max, sum};
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{
    self as df, AggregateUDF, AggregateUDFImpl, EmitTo, Expr, GroupsAccumulator, Signature, Volatility,
};
use itertools::Itertools;
use mmkg_index::Groups;

use crate::guard::array_bytes;
use crate::span::Span;
use crate::value::{Type, Value, decode, encode, list_of};

/// Lists are compacted once they hold this many items, and again whenever they have doubled.
const COMPACTED_ITEMS: usize = 1 << 15;

const FIRST: &str = "first";

/// Shortens a group's values to fewer of the same type, which give the same result.
pub type Compaction = fn(Vec<Value>) -> crate::Result<Vec<Value>>;

#[derive(Clone, Copy)]
pub enum Accumulator {
    Sum,
    Min,
    Max,
    /// The values that are not null, in order.
    Collect(Option<Compaction>),
    /// A list of the first of those.
    First,
}

impl Accumulator {
    /// Its call on a column of `item`s. The errors of a compaction point at `span`.
    pub fn call(self, column: Expr, item: &Type, span: Span) -> Expr {
        let (name, compaction) = match self {
            Self::Sum => return sum::sum(column),
            Self::Min => return min_max::min(column),
            Self::Max => return min_max::max(column),
            Self::Collect(compaction) => ("collect", compaction),
            Self::First => (FIRST, None),
        };
        let signature = Signature::any(1, Volatility::Stable);
        AggregateUDF::from(Collect { name, item: item.clone(), compaction, span, signature })
            .call(vec![column])
    }
}

/// Whether an aggregate call keeps a list, and so must see its values in order.
pub fn collects(call: &Expr) -> bool {
    match call {
        Expr::Alias(alias) => collects(&alias.expr),
        Expr::AggregateFunction(call) => call.func.inner().as_any().is::<Collect>(),
        _ => false,
    }
}

/// Whether an aggregate call keeps every value that is not null.
pub fn lists_all(call: &AggregateFunction) -> bool {
    call.func.inner().as_any().downcast_ref::<Collect>().is_some_and(|it| !it.shortens())
}

/// Whether an aggregate call keeps only its first value.
pub fn takes_first(call: &AggregateFunction) -> bool {
    call.func.name() == FIRST
}

#[derive(Clone, Debug)]
struct Collect {
    name: &'static str,
    item: Type,
    compaction: Option<Compaction>,
    span: Span,
    signature: Signature,
}

impl Collect {
    fn shortens(&self) -> bool {
        self.compaction.is_some() || self.name == FIRST
    }
}

impl PartialEq for Collect {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Collect {}

impl Hash for Collect {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name().hash(state);
    }
}

impl AggregateUDFImpl for Collect {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::new_list(self.item.arrow(), true))
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn df::Accumulator>> {
        Ok(Lists::new(self, 1))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Lists::new(self, 0))
    }
}

/// Every group's items, as they came, and the group of each.
#[derive(Debug)]
struct Lists {
    function: Collect,
    groups: usize,
    chunks: Vec<ArrayRef>,
    group_of: Vec<u32>,
    bytes: usize,
    compact_at: usize,
}

impl Lists {
    fn new(function: &Collect, groups: usize) -> Box<Self> {
        let function = function.clone();
        Box::new(Self {
            function,
            groups,
            chunks: vec![],
            group_of: vec![],
            bytes: 0,
            compact_at: COMPACTED_ITEMS,
        })
    }

    fn push(&mut self, items: ArrayRef, groups: impl Iterator<Item = usize>) {
        self.group_of.extend(groups.map(|group| group as u32));
        self.bytes += array_bytes(&items);
        self.chunks.push(items);
    }

    fn push_lists(&mut self, lists: &ArrayRef, groups: impl Iterator<Item = usize>) {
        let (items, offsets) = (lists.as_list::<i32>().values(), lists.as_list::<i32>().offsets());
        let items = items.slice(offsets[0] as usize, (offsets[lists.len()] - offsets[0]) as usize);
        self.push(
            items,
            groups.zip(offsets.lengths()).flat_map(|(group, count)| std::iter::repeat_n(group, count)),
        );
    }

    fn add(&mut self, values: &ArrayRef, groups: impl Iterator<Item = usize>) -> Result<()> {
        let present = is_not_null(values)?;
        self.push(filter(values, &present)?, groups.zip(present.values()).filter(|it| it.1).map(|it| it.0));
        self.compact_if_due()
    }

    fn compact_if_due(&mut self) -> Result<()> {
        if self.function.shortens() && self.group_of.len() >= self.compact_at {
            let lists = self.drain()?;
            self.push_lists(&lists, 0..);
            self.compact_at = COMPACTED_ITEMS.max(2 * self.group_of.len());
        }
        Ok(())
    }

    /// Takes out every group's list.
    fn drain(&mut self) -> Result<ArrayRef> {
        let (chunks, groups) =
            (std::mem::take(&mut self.chunks), Groups::new(&std::mem::take(&mut self.group_of), self.groups));
        self.bytes = 0;
        let items = match chunks.is_empty() {
            true => new_empty_array(&self.function.item.arrow()),
            false => concat(&chunks.iter().map(AsRef::as_ref).collect_vec())?,
        };
        let most = if self.function.name == FIRST { 1 } else { usize::MAX };
        let members =
            || (0..self.groups as u32).map(|group| groups.rows(group)).map(|it| &it[..most.min(it.len())]);
        let order = UInt32Array::from(members().flatten().copied().collect_vec());
        let lists = list_of(take(&items, &order, None)?, members().map(|rows| Some(rows.len())))?;
        let Some(compaction) = self.function.compaction else { return Ok(lists) };
        let ty = Type::list(self.function.item.clone());
        let compact =
            |list| if let Value::List(items) = list { compaction(items).map(Value::List) } else { Ok(list) };
        let compacted = decode(&lists, &ty)?.into_iter().map(compact).collect::<crate::Result<Vec<_>>>();
        Ok(encode(&compacted.map_err(|error| error.at(self.function.span))?.iter().collect_vec(), &ty)?)
    }
}

impl GroupsAccumulator for Lists {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.groups = total;
        self.add(&values[0], groups.iter().copied())
    }

    fn merge_batch(
        &mut self,
        lists: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.groups = total;
        self.push_lists(&lists[0], groups.iter().copied());
        self.compact_if_due()
    }

    fn evaluate(&mut self, which: EmitTo) -> Result<ArrayRef> {
        let (lists, count) =
            (self.drain()?, if let EmitTo::First(count) = which { count } else { self.groups });
        self.groups -= count;
        self.push_lists(&lists.slice(count, self.groups), 0..);
        Ok(lists.slice(0, count))
    }

    fn state(&mut self, which: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![GroupsAccumulator::evaluate(self, which)?])
    }

    fn size(&self) -> usize {
        // Putting the lists together makes a second copy.
        2 * (self.bytes + size_of::<u32>() * self.group_of.len())
    }
}

impl df::Accumulator for Lists {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.add(&values[0], std::iter::repeat(0))
    }

    fn merge_batch(&mut self, lists: &[ArrayRef]) -> Result<()> {
        self.push_lists(&lists[0], std::iter::repeat(0));
        self.compact_if_due()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(ScalarValue::List(Arc::new(self.drain()?.as_list().clone())))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![df::Accumulator::evaluate(self)?])
    }

    fn size(&self) -> usize {
        GroupsAccumulator::size(self)
    }
}
