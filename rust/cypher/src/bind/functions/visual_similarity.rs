//! `visual_similarity(n, q)`: the cosine of a node's embedding and a picture, text, vector or node.

use std::sync::Arc;

use arrow::array::{Float32Builder, ListBuilder};
use arrow::datatypes::DataType;

use super::similarity::{as_vector, cosine, embedding_name, finite};
use super::{Function, check_count};
use crate::bind::{Binder, Typed};
use crate::error::{Result, refuse};
use crate::run::Embedder;
use crate::syntax::{Call, Expr, Name, Span};
use crate::value::{Type, Value, decode};

const NAME: &str = "visual_similarity";

pub(super) const FUNCTIONS: &[Function] = &[Function::custom(NAME, bind)];

fn bind(binder: &mut Binder, call: &Call) -> Result<Typed> {
    check_count(call, 2, 2)?;
    cosine(vector_of(binder, &call.arguments[0])?, vector_of(binder, &call.arguments[1])?)
}

fn vector_of(binder: &mut Binder, argument: &Expr) -> Result<Typed> {
    let (value, span) = (binder.expression(argument)?, argument.span);
    binder.check_pictured(&value, NAME, span)?;
    match &value.ty {
        Type::Text | Type::Bytes => finite(embedded(binder, value, span)?, span),
        Type::Node(tables) if !tables.is_empty() => {
            let (with, without): (Vec<_>, Vec<_>) = tables
                .iter()
                .map(|&it| &binder.context.catalog.tables[it])
                .partition(|it| it.data.column("embedding").is_some());
            let mut vectors = vec![];
            if let Some(stored) = binder.optional_property(
                &value,
                &with.iter().map(|it| it.number).collect(),
                &embedding_name(span),
            )? {
                vectors.push(as_vector(binder, stored, span)?);
            }
            // A table with payloads and no embeddings has its payloads embedded as rows arrive.
            for table in without {
                let payloads: Vec<_> =
                    (0..table.data.fields().len()).filter(|&column| table.is_payload(column)).collect();
                let column = match (table.data.column("blob_data"), payloads.as_slice()) {
                    (Some(column), _) | (None, &[column]) => column,
                    (None, []) => continue,
                    _ => {
                        refuse!(at span, "{} has several payload columns; pass the one to compare, as in n.picture", table.name)
                    }
                };
                let name = Name { text: table.data.fields()[column].name().clone(), span };
                let payload = binder.optional_property(&value, &[table.number].into(), &name)?;
                vectors.extend(payload.map(|payload| embedded(binder, payload, span)).transpose()?);
            }
            match vectors.len() {
                0 => {
                    refuse!(at span, "{NAME} needs a node with an `embedding` or a payload, and this one has neither")
                }
                1 => Ok(vectors.swap_remove(0)),
                _ => binder.coalesce(vectors, span),
            }
        }
        _ => as_vector(binder, value, span),
    }
}

fn embedded(binder: &Binder, content: Typed, span: Span) -> Result<Typed> {
    let Some(embedder) = binder.context.embedder.cloned() else {
        refuse!(at span, "comparing with {} needs a model, and none is set; pass a vector, or use with_embedder", content.ty.kinds());
    };
    embedded_by(binder, embedder, content)
}

pub(super) fn embedded_by(binder: &Binder, embedder: Arc<dyn Embedder>, content: Typed) -> Result<Typed> {
    let run = binder.context.run.clone();
    vector_lists("embed", content, move |items| run.embed(embedder.as_ref(), items))
}

/// A call that gives a vector, or none, for each value of `content`.
pub(super) fn vector_lists(
    name: &str,
    content: Typed,
    vectors_of: impl Fn(&[Value]) -> Result<Vec<Option<Arc<[f32]>>>> + Send + Sync + 'static,
) -> Result<Typed> {
    let ty = content.ty.clone();
    let returns = (Type::list(Type::Float), DataType::new_list(DataType::Float32, true));
    Typed::computed(name, vec![content], returns, move |arguments, rows| {
        let mut vectors = ListBuilder::new(Float32Builder::new());
        for vector in vectors_of(&decode(&arguments[0].to_array(rows)?, &ty)?)? {
            vectors.values().append_slice(vector.as_deref().unwrap_or_default());
            vectors.append(vector.is_some());
        }
        Ok(Arc::new(vectors.finish()))
    })
}
