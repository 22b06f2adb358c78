//! Nodes, edges, paths and maps as Arrow structs, and mixed values as the one type that they share
//! or else as a union.

use std::sync::Arc;

use crate::guard::Guard;
use crate::guard::array_bytes;
use crate::storage::table_of;
use crate::value::compare_int_with_float;
use arrow::array::{
    Array, ArrayRef, IntervalMonthDayNanoArray, NullArray, StringArray, StructArray, UInt64Array, UnionArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, UnionFields};
use itertools::Itertools;

use crate::catalog::Catalog;
use crate::error::{Result, refuse};
use crate::value::{Kinds, TableSet, Type, Value, decode, encode, list_of};

/// Whether a column is held in a form that means nothing outside the engine.
pub(super) fn is_needed(ty: &Type, arrow: &DataType) -> bool {
    *arrow == ty.arrow()
        && ty.contains(&|it| it.is_serialised() || matches!(it, Type::Null | Type::Node(_) | Type::Edge(_)))
}

pub(super) fn depends_on_values(catalog: &Catalog, ty: &Type) -> bool {
    let conflicts =
        |tables: &TableSet| catalog.shown_properties(tables).iter().any(|(_, readers)| readers.len() > 1);
    ty.contains(&|ty| match ty {
        Type::Node(tables) | Type::Edge(tables) => conflicts(tables),
        Type::Path { nodes, edges } => conflicts(nodes) || conflicts(edges),
        other => *other == Type::Any,
    })
}

pub(super) struct Exporter<'a> {
    pub catalog: &'a Catalog,
    pub guard: &'a Guard,
}

impl Exporter<'_> {
    pub fn export(&self, values: &[&Value], ty: &Type) -> Result<ArrayRef> {
        match ty {
            Type::Null => Ok(Arc::new(NullArray::new(values.len()))),
            Type::Any => self.mixed(values),
            Type::Node(tables) | Type::Edge(tables) => {
                self.elements(values, tables, matches!(ty, Type::Node(_)))
            }
            Type::List(item) => {
                let lists = values
                    .iter()
                    .map(|value| if let Value::List(items) = value { Some(items) } else { None });
                let items = self.export(&lists.clone().flatten().flatten().collect_vec(), item)?;
                list_of(items, lists.map(|list| list.map(Vec::len)))
            }
            Type::Map(fields) => {
                let field = |(key, ty): &(String, Type)| {
                    Ok((key.clone(), self.export(&values.iter().map(|it| it.entry(key)).collect_vec(), ty)?))
                };
                structs(fields.iter().map(field).collect::<Result<_>>()?, values)
            }
            Type::Path { nodes, edges } => {
                let maps: Vec<_> = values.iter().map(|path| path_as_map(path)).collect();
                let (nodes, edges) =
                    (Type::list(Type::Node(nodes.clone())), Type::list(Type::Edge(edges.clone())));
                self.export(
                    &maps.iter().collect_vec(),
                    &Type::Map(vec![("nodes".into(), nodes), ("relationships".into(), edges)]),
                )
            }
            Type::Period => {
                let interval =
                    |value: &&Value| if let Value::Period(it) = value { Some(it.interval()) } else { None };
                Ok(Arc::new(values.iter().map(interval).collect::<IntervalMonthDayNanoArray>()))
            }
            _ => encode(values, ty),
        }
    }

    fn mixed(&self, values: &[&Value]) -> Result<ArrayRef> {
        let present = || values.iter().filter(|value| !value.is_null());
        let kinds = present().fold(Kinds::NULL, |all, value| all.or(value.kind()));
        if Kinds::INT.or(Kinds::DECIMAL).covers(kinds) && kinds != Kinds::INT {
            let exact = values.iter().map(|it| it.exact().map_or(Value::Null, Value::Decimal)).collect_vec();
            let scale = present().filter_map(|it| it.exact()).map(|it| it.scale()).max().unwrap_or(0);
            return encode(&exact.iter().collect_vec(), &Type::Decimal(scale));
        }
        if Kinds::NUMBER.covers(kinds)
            && kinds != Kinds::INT
            && let Some(floats) = values.iter().map(|value| as_float(value)).collect::<Option<Vec<_>>>()
        {
            return encode(&floats.iter().collect_vec(), &Type::Float);
        }
        let Some(first) = present().next() else { return self.export(values, &Type::Null) };
        if kinds != first.kind() {
            return self.union(values);
        }
        let tables = || {
            present().filter_map(|value| {
                if let Value::Node(it) | Value::Edge(it) = value { Some(table_of(*it)) } else { None }
            })
        };
        let ty = match first {
            Value::List(_) => Type::list(Type::Any),
            Value::Map(_) => {
                let keys = present()
                    .flat_map(|map| if let Value::Map(entries) = map { entries.as_slice() } else { &[] })
                    .map(|it| &it.0);
                let keys: Vec<_> = keys.unique().map(|key| (key.clone(), Type::Any)).collect();
                self.guard.admit(keys.len() * values.len() * size_of::<Value>())?;
                Type::Map(keys)
            }
            Value::Node(_) => Type::Node(tables().collect()),
            Value::Edge(_) => Type::Edge(tables().collect()),
            Value::Path(_) => {
                Type::Path { nodes: self.catalog.node_tables(), edges: self.catalog.edge_tables() }
            }
            scalar => Type::of(scalar),
        };
        self.export(values, &ty)
    }

    /// A dense union, with a member for each kind of value, in order of appearance.
    fn union(&self, values: &[&Value]) -> Result<ArrayRef> {
        let kinds = values.iter().map(|value| value.kind()).unique().collect_vec();
        let (mut members, mut codes, mut offsets) = (vec![vec![]; kinds.len()], vec![], vec![]);
        for &value in values {
            let code = kinds.iter().position(|&kind| kind == value.kind()).unwrap_or_default();
            codes.push(code as i8);
            offsets.push(members[code].len() as i32);
            members[code].push(value);
        }
        let members: Vec<_> = members.iter().map(|values| self.mixed(values)).try_collect()?;
        let field =
            |(kind, member): (&Kinds, &ArrayRef)| Field::new(kind.noun(), member.data_type().clone(), true);
        let fields = UnionFields::new(0..kinds.len() as i8, kinds.iter().zip(&members).map(field));
        Ok(Arc::new(UnionArray::try_new(fields, codes.into(), Some(offsets.into()), members)?))
    }

    fn elements(&self, values: &[&Value], tables: &TableSet, are_nodes: bool) -> Result<ArrayRef> {
        let elements: UInt64Array = values
            .iter()
            .map(|it| if let Value::Node(it) | Value::Edge(it) = it { Some(*it) } else { None })
            .collect();
        let (mut columns, mut bytes) = (vec![], 0);
        for (name, readers) in self.catalog.shown_properties(tables) {
            self.guard.check()?;
            self.guard
                .admit(bytes + readers.iter().map(|it| it.0.row_bytes()).sum::<usize>() * elements.len())?;
            let column = match readers.as_slice() {
                [(reader, _)] => reader.read(&elements)?,
                several => {
                    let parts: Vec<_> = several
                        .iter()
                        .map(|(reader, ty)| decode(&reader.read(&elements)?, ty))
                        .try_collect()?;
                    let present = |row| {
                        parts
                            .iter()
                            .map(|part: &Vec<Value>| &part[row])
                            .find(|it: &&Value| !it.is_null())
                            .unwrap_or(&Value::Null)
                    };
                    self.mixed(&(0..elements.len()).map(present).collect_vec())?
                }
            };
            bytes += array_bytes(&column);
            columns.push((name, column));
        }

        let namer =
            self.catalog.namer(if are_nodes { &self.catalog.labels } else { &self.catalog.types }, tables)?;
        let names: Vec<_> =
            elements.iter().map(|element| element.map(|it| namer.of(it).collect_vec())).collect();
        let (mut name, column): (String, ArrayRef) = if are_nodes {
            let labels = StringArray::from_iter_values(names.iter().flatten().flatten().collect_vec());
            ("_labels".into(), list_of(Arc::new(labels), names.iter().map(|it| it.as_ref().map(Vec::len)))?)
        } else {
            ("_type".into(), Arc::new(names.iter().map(|it| it.as_ref()?.first()).collect::<StringArray>()))
        };
        while columns.iter().any(|(taken, _)| taken.eq_ignore_ascii_case(&name)) {
            name.insert(0, '_');
        }
        columns.push((name, column));
        structs(columns, values)
    }
}

fn structs(columns: Vec<(String, ArrayRef)>, values: &[&Value]) -> Result<ArrayRef> {
    if columns.iter().any(|it| it.0.contains('\0')) {
        refuse!("a key of a returned map cannot hold a NUL");
    }
    let nulls = NullBuffer::from_iter(values.iter().map(|value| !value.is_null()));
    let (fields, arrays): (Vec<_>, Vec<_>) =
        columns.into_iter().map(|(name, it)| (Field::new(name, it.data_type().clone(), true), it)).unzip();
    Ok(Arc::new(StructArray::try_new_with_length(fields.into(), arrays, Some(nulls), values.len())?))
}

fn path_as_map(path: &Value) -> Value {
    let Value::Path(elements) = path else { return Value::Null };
    let part = |first, value: fn(u64) -> Value| {
        Value::List(elements.iter().skip(first).step_by(2).copied().map(value).collect())
    };
    Value::Map(vec![("nodes".into(), part(0, Value::Node)), ("relationships".into(), part(1, Value::Edge))])
}

/// A number as a float, if a float holds it.
fn as_float(value: &Value) -> Option<Value> {
    match *value {
        Value::Int(whole) if compare_int_with_float(whole, whole as f64).is_some_and(|it| it.is_ne()) => None,
        Value::Null => Some(Value::Null),
        _ => value.number().ok().map(Value::Float),
    }
}
