//! Functions of nodes, edges and paths.

use std::sync::Arc;

use arrow::array::{AsArray, ListBuilder, StringArray, StringBuilder, UInt64Array};
use arrow::datatypes::{Int64Type, UInt64Type};

use super::{Function, only_argument};
use crate::bind::{Binder, Typed};
use crate::error::Result;
use crate::syntax::Call;
use crate::value::{Kinds, Type, Value};

fn element(binder: &mut Binder, call: &Call, kinds: Kinds) -> Result<Typed> {
    let value = only_argument(binder, call, kinds)?;
    binder.as_element(value, kinds, &call.name.text, call.name.span)
}

fn labels(binder: &mut Binder, call: &Call) -> Result<Typed> {
    let (node, catalog) = (element(binder, call, Kinds::NODE)?, binder.context.catalog.clone());
    let tables = node.tables();
    Typed::of_arrays("labels", vec![node], Type::list(Type::Text), move |arrays| {
        let (names, mut lists) =
            (catalog.namer(&catalog.labels, &tables)?, ListBuilder::new(StringBuilder::new()));
        lists.extend(
            arrays[0]
                .as_primitive::<UInt64Type>()
                .iter()
                .map(|node| node.map(|node| names.of(node).map(Some))),
        );
        Ok(Arc::new(lists.finish()))
    })
}

fn edge_type(binder: &mut Binder, call: &Call) -> Result<Typed> {
    let (edge, catalog) = (element(binder, call, Kinds::EDGE)?, binder.context.catalog.clone());
    let tables = edge.tables();
    Typed::of_arrays("type", vec![edge], Type::Text, move |arrays| {
        let names = catalog.namer(&catalog.types, &tables)?;
        let edges = arrays[0].as_primitive::<UInt64Type>().iter();
        Ok(Arc::new(edges.map(|edge| names.of(edge?).next()).collect::<StringArray>()))
    })
}

/// The source (side 0) or target (side 1) of an edge.
fn end_node(binder: &mut Binder, call: &Call, side: usize) -> Result<Typed> {
    let edge = element(binder, call, Kinds::EDGE)?;
    let ends = binder.context.catalog.ends(&edge.tables(), side)?;
    let ty = Type::Node(ends.iter().flat_map(|(_, end)| end.nodes.tables()).collect());
    Typed::of_arrays(&call.name.text, vec![edge], ty, move |arrays| {
        let edges = arrays[0].as_primitive::<UInt64Type>();
        let mut nodes = vec![None; edges.len()];
        for (of_type, end) in &ends {
            let (covers, resolver) = (of_type.tester()?, end.resolver(&of_type.parts[0])?);
            for (node, edge) in nodes.iter_mut().zip(edges) {
                if let Some(edge) = edge.filter(|&edge| node.is_none() && covers(edge)) {
                    *node = resolver(edge);
                }
            }
        }
        Ok(Arc::new(UInt64Array::from(nodes)))
    })
}

/// The nodes (parity 0) or edges (parity 1) of a path.
fn path_part(binder: &mut Binder, call: &Call, parity: usize) -> Result<Typed> {
    let (path, catalog) = (only_argument(binder, call, Kinds::PATH)?, binder.context.catalog);
    let (nodes, edges) = match &path.ty {
        Type::Path { nodes, edges } => (nodes.clone(), edges.clone()),
        _ => (catalog.node_tables(), catalog.edge_tables()),
    };
    let (ty, value): (_, fn(u64) -> Value) =
        if parity == 0 { (Type::Node(nodes), Value::Node) } else { (Type::Edge(edges), Value::Edge) };
    binder.strict(&call.name.text, vec![path], Type::list(ty), call.name.span, move |values| {
        match values[0] {
            Value::Path(elements) => {
                Ok(Value::List(elements.iter().skip(parity).step_by(2).copied().map(value).collect()))
            }
            other => Err(other.unexpected(Kinds::PATH)),
        }
    })
}

fn properties(binder: &mut Binder, call: &Call) -> Result<Typed> {
    let value = only_argument(binder, call, Kinds::ELEMENT.or(Kinds::MAP))?;
    binder.properties(value, call.name.span)
}

/// A node or edge does not have the properties that are null; a map does.
fn keys(binder: &mut Binder, call: &Call) -> Result<Typed> {
    let value = only_argument(binder, call, Kinds::ELEMENT.or(Kinds::MAP))?;
    let (ty, span) = (Type::list(Type::Text), call.name.span);
    if !Kinds::ELEMENT.covers(value.ty.kinds()) {
        return binder.strict("keys", vec![value], ty, span, |values| match values[0] {
            Value::Map(entries) => {
                Ok(Value::List(entries.iter().map(|it| Value::Text(it.0.clone())).collect()))
            }
            other => Err(other.unexpected(Kinds::MAP)),
        });
    }
    let (names, properties): (Vec<_>, Vec<_>) = binder.listed_properties(&value, span)?.into_iter().unzip();
    let arguments =
        [Ok(value)].into_iter().chain(properties.into_iter().map(Typed::present)).collect::<Result<_>>()?;
    binder.strict("keys", arguments, ty, span, move |values| {
        let present = names.iter().zip(&values[1..]).filter(|it| **it.1 == Value::Bool(true));
        Ok(Value::List(present.map(|it| Value::Text(it.0.clone())).collect()))
    })
}

fn id(values: &[&Value]) -> Result<Value> {
    match values[0] {
        Value::Node(element) | Value::Edge(element) => Ok(Value::Int(*element as i64)),
        other => Err(other.unexpected(Kinds::ELEMENT)),
    }
}

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("id", &[Kinds::ELEMENT], |_| Type::Int, id).with_kernel(|elements| {
        Some(Arc::new(elements.as_primitive_opt::<UInt64Type>()?.unary::<_, Int64Type>(|it| it as i64)))
    }),
    Function::new("elementId", &[Kinds::ELEMENT], |_| Type::Text, |it| id(it)?.to_text().map(Value::Text)),
    Function::custom("labels", labels),
    Function::custom("type", edge_type),
    Function::custom("startNode", |binder, call| end_node(binder, call, 0)),
    Function::custom("endNode", |binder, call| end_node(binder, call, 1)),
    Function::custom("nodes", |binder, call| path_part(binder, call, 0)),
    Function::custom("relationships", |binder, call| path_part(binder, call, 1)),
    Function::custom("properties", properties),
    Function::custom("keys", keys),
];
