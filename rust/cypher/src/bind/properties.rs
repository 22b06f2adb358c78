//! `x.name`.

use crate::expressions::{Property, in_set};
use crate::storage::ElementSet;
use std::sync::Arc;

use arrow::array::{Array, AsArray, StructArray, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Fields};
use datafusion::logical_expr::ScalarUDF;
use itertools::Itertools;

use super::calls::strictly;
use super::{Binder, Origin, Typed, kernels};
use crate::error::{Error, Result, refuse};
use crate::syntax::{Name, Span};
use crate::value::{Kinds, TableSet, Type, Value, is_nanoseconds, time};

impl Typed {
    /// The tables that a node or edge, or those of a list, may come from.
    pub fn tables(&self) -> TableSet {
        let ty = if let Type::List(item) = &self.ty { item } else { &self.ty };
        if let Type::Node(tables) | Type::Edge(tables) = ty { tables.clone() } else { TableSet::new() }
    }

    /// Whether an element is in a set.
    pub fn in_set(self, set: ElementSet) -> Result<Self> {
        Self::derived(vec![self], Type::Bool, DataType::Boolean, |mut element, _| {
            in_set(element.swap_remove(0), set)
        })
    }
}

impl Binder<'_> {
    pub(crate) fn property(&self, of: Typed, name: &Name) -> Result<Typed> {
        let (key, span) = (name.text.clone(), name.span);
        let read = match (&of.ty, &of.arrow) {
            (Type::Null, _) => Ok(Typed::null()),
            (Type::Node(_) | Type::Edge(_), _) => self.stored_property(of, name),
            (Type::Map(_), DataType::Struct(_)) => struct_field(of, &key),
            (Type::Map(fields), _) => {
                let ty = fields.iter().find(|it| it.0 == key).map_or(Type::Null, |it| it.1.clone());
                self.of_values(&format!("get[{key}]"), vec![of], ty, span, move |values| {
                    Ok(values[0].entry(&key).clone())
                })
            }
            (Type::Any, _) => self.property_of_any(of, name),
            (Type::DateTime { in_utc: false }, _) if !time::ignores_zone(&key) => Err(time::zone_not_kept()),
            (ty, _) if Kinds::TIME.covers(ty.kinds()) => {
                let field = time::field(&key, ty.kinds()).map_err(|error| error.at(span))?;
                let kernel = kernels::time_field(ty, field);
                let part = strictly(move |values| time::part(values[0], &key));
                self.vectorised(&format!("get[{}]", name.text), vec![of], Type::Int, span, kernel, part)
            }
            (ty, _) => refuse!(at span, "{} has no properties", ty.kinds()),
        };
        read.map_err(|error| error.at(span))
    }

    fn stored_property(&self, element: Typed, name: &Name) -> Result<Typed> {
        let catalog = self.context.catalog;
        if let Some(found) = self.optional_property(&element, &element.tables(), name)? {
            return Ok(found);
        }
        // Where nothing can match, a name is only checked against the whole graph.
        let every =
            if matches!(element.ty, Type::Node(_)) { catalog.node_tables() } else { catalog.edge_tables() };
        let tables = Some(element.tables()).filter(|tables| !tables.is_empty()).unwrap_or(every);
        match self.optional_property(&element, &tables, name)? {
            Some(found) => Ok(found),
            None if tables.is_empty() => Ok(Typed::null()),
            None => Err(Error::unknown("property", &name.text, catalog.property_names(&tables, true))),
        }
    }

    pub(crate) fn optional_property(
        &self,
        element: &Typed,
        tables: &TableSet,
        name: &Name,
    ) -> Result<Option<Typed>> {
        let readers =
            self.context.catalog.property(tables, &name.text, |table| table.data.column(&name.text));
        (!readers.is_empty()).then(|| self.read(element, readers, name.span)).transpose()
    }

    fn read(&self, element: &Typed, readers: Vec<(Property, Type)>, span: Span) -> Result<Typed> {
        let read = |(reader, ty): (Property, Type)| {
            if ty == Type::Null {
                return Ok(Typed::null());
            }
            let (arrow, is_payload) = (reader.data_type().clone(), reader.is_payload());
            let origin = Origin::of_columns(reader.stored_types()).giving(&ty);
            let value = Typed::derived(vec![element.clone()], ty, arrow, |element, _| {
                ScalarUDF::from(reader).call(element)
            })?;
            Ok(Typed { reads_payload: value.reads_payload || is_payload, origin, ..value })
        };
        let mut values: Vec<_> = readers.into_iter().map(read).collect::<Result<_>>()?;
        if values.len() == 1 { Ok(values.swap_remove(0)) } else { self.coalesce(values, span) }
    }

    /// A value of unknown type as an element, which is null where it is something else.
    fn element_within(&self, value: Typed, span: Span) -> Result<Typed> {
        let tables = &self.context.catalog.node_tables() | &self.context.catalog.edge_tables();
        self.of_values("element", vec![value], Type::Node(tables), span, |values| {
            Ok(if let Value::Node(it) | Value::Edge(it) = values[0] { Value::Node(*it) } else { Value::Null })
        })
    }

    fn property_of_any(&self, of: Typed, name: &Name) -> Result<Typed> {
        let element = self.element_within(of.clone(), name.span)?;
        let stored = self.optional_property(&element, &element.tables(), name)?;
        let (key, is_stored) = (name.text.clone(), stored.is_some());
        self.of_values(
            &format!("get[{key}]"),
            vec![of, stored.unwrap_or_else(Typed::null)],
            Type::Any,
            name.span,
            move |values| match values[0] {
                Value::Node(_) | Value::Edge(_) if !is_stored => refuse!("unknown property `{key}`"),
                Value::Node(_) | Value::Edge(_) | Value::Null => Ok(values[1].clone()),
                Value::Map(_) => Ok(values[0].entry(&key).clone()),
                Value::DateTime(_) if !time::ignores_zone(&key) => Err(time::zone_not_kept()),
                other if Kinds::TIME.covers(other.kind()) => time::part(other, &key),
                other => refuse!("{} has no properties", other.kind()),
            },
        )
    }

    /// `properties(x)`. Payloads, and columns that start with `_`, are left out.
    pub(crate) fn properties(&self, of: Typed, span: Span) -> Result<Typed> {
        let of = of.expect(Kinds::ELEMENT.or(Kinds::MAP), "this", span)?;
        let element = match of.ty {
            Type::Map(_) | Type::Null => return Ok(of),
            Type::Any => refuse!(at span, "the properties of a value whose type varies cannot be listed"),
            _ => of,
        };
        let entries = self.listed_properties(&element, span)?;
        let is_lossy =
            |it: &Typed| it.ty.contains(&|ty| matches!(ty, Type::Opaque(_))) || has_wider_values(&it.arrow);
        if entries.iter().any(|it| is_lossy(&it.1)) && !entries.iter().any(|it| it.1.ty == Type::Any) {
            return stored_struct(element, entries);
        }
        let map = self.map_of(entries, span)?;
        self.strict("properties", vec![map.clone(), element], map.ty, span, |values| Ok(values[0].clone()))
    }

    /// The properties of a node or an edge that `properties` and `keys` list.
    pub(crate) fn listed_properties(&self, element: &Typed, span: Span) -> Result<Vec<(String, Typed)>> {
        let shown = self.context.catalog.shown_properties(&element.tables()).into_iter();
        let listed = shown.filter(|(name, _)| !name.starts_with('_'));
        listed.map(|(name, readers)| Ok((name, self.read(element, readers, span)?))).collect()
    }
}

/// Whether a column may hold values that Cypher's own types cannot.
fn has_wider_values(column: &DataType) -> bool {
    match column {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            has_wider_values(item.data_type())
        }
        DataType::Struct(fields) => fields.iter().any(|field| has_wider_values(field.data_type())),
        other => is_nanoseconds(other) || matches!(other, DataType::UInt64 | DataType::Decimal256(..)),
    }
}

/// An element's properties in their stored types, so that any of them can be returned.
fn stored_struct(element: Typed, entries: Vec<(String, Typed)>) -> Result<Typed> {
    let fields: Fields =
        entries.iter().map(|(name, value)| Field::new(name, value.arrow.clone(), true)).collect();
    let ty = Type::Map(entries.iter().map(|(name, value)| (name.clone(), value.ty.clone())).collect());
    let arguments = [element].into_iter().chain(entries.into_iter().map(|entry| entry.1)).collect();
    Typed::computed(
        "properties",
        arguments,
        (ty, DataType::Struct(fields.clone())),
        move |arguments, rows| {
            let mut columns: Vec<_> =
                arguments.iter().map(|argument| argument.to_array(rows)).try_collect()?;
            let nulls = columns.remove(0).nulls().cloned();
            Ok(Arc::new(StructArray::try_new(fields.clone(), columns, nulls)?))
        },
    )
}

/// A stored struct has a schema, so an unknown field is a mistake and not a null.
fn struct_field(of: Typed, key: &str) -> Result<Typed> {
    let DataType::Struct(fields) = of.arrow.clone() else { return Ok(Typed::null()) };
    let names = || fields.iter().map(|field| field.name());
    let place = names()
        .position(|name| name == key)
        .or_else(|| names().position(|name| name.eq_ignore_ascii_case(key)));
    let place = place.ok_or_else(|| Error::unknown("field", key, names()))?;
    let arrow = fields[place].data_type().clone();
    if arrow.is_null() {
        return Ok(Typed::null());
    }
    Typed::computed(
        &format!("get[{key}]"),
        vec![of],
        (Type::of_column(&arrow), arrow),
        move |arguments, rows| {
            let structs = arguments[0].to_array(rows)?;
            let present: UInt32Array =
                (0..rows).map(|row| structs.is_valid(row).then_some(row as u32)).collect();
            Ok(take(structs.as_struct().column(place), &present, None)?)
        },
    )
    .map(Typed::stored)
}
