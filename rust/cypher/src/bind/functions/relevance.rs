//! `relevance(n, q)`, and the two kinds of evidence that it takes the stronger of.
//!
//! Each is a log-odds that rises with one cosine, so a top-k or a threshold on it is pruned as one on
//! that cosine is. The graph's [`crate::Judge`] says what the cosine means.

use std::sync::Arc;

use arrow::array::{AsArray, Float32Array, Float64Array, UInt64Array};
use arrow::datatypes::{DataType, Float32Type, Float64Type};

use super::similarity::{as_vector, cosine, embedding_name};
use super::text_match::text_of;
use super::text_similarity::{searcher, sentence_vector};
use super::visual_similarity::vector_lists;
use super::{Function, check_count};
use crate::bind::{Binder, Typed};
use crate::error::Result;
use crate::expressions::{Lines, Property, Shape};
use crate::search::{Evidence, Reader, Scale, Searcher, Texts};
use crate::syntax::{Call, Span};
use crate::value::{Kinds, Type, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::custom("relevance", bind),
    Function::custom("visual_evidence", |binder, call| Arguments::of(binder, call)?.visual(binder)),
    Function::custom("text_evidence", |binder, call| Arguments::of(binder, call)?.text(binder)),
];

const SOUND_LABEL: &str = "AudioSegment";
const SCREEN_TEXT_LABEL: &str = "ScreenText";
/// The highest cosine that counts for a text which the sentence model does not understand.
const DOUBTFUL_COSINE: f32 = 0.25;

fn bind(binder: &mut Binder, call: &Call) -> Result<Typed> {
    let arguments = Arguments::of(binder, call)?;
    let evidence = vec![arguments.visual(binder)?, arguments.text(binder)?];
    let score = Typed::of_arrays("relevance", evidence, Type::Float, |evidence| {
        let [visual, text] = [0, 1].map(|at| evidence[at].as_primitive::<Float64Type>());
        let stronger = visual.iter().zip(text).map(|(a, b)| a.into_iter().chain(b).reduce(f64::max));
        let score = |log_odds: Option<f64>| Some(1.0 / (1.0 + (-log_odds?).exp()));
        Ok(Arc::new(stronger.map(score).collect::<Float64Array>()))
    })?;
    Ok(score.shaped(Shape::Likelihood))
}

struct Arguments {
    node: Typed,
    span: Span,
    query: Typed,
    searcher: Arc<Searcher>,
}

impl Arguments {
    fn of(binder: &mut Binder, call: &Call) -> Result<Self> {
        check_count(call, 2, 2)?;
        let (name, [node, query]) = (&call.name.text, [0, 1].map(|at| &call.arguments[at]));
        let (value, asked) = (binder.expression(node)?, binder.expression(query)?);
        let asked = asked.expect(Kinds::TEXT.or(Kinds::BYTES), name, query.span)?;
        Ok(Self {
            node: binder.as_element(value, Kinds::NODE, name, node.span)?,
            span: node.span,
            query: if asked.ty == Type::Bytes {
                asked
            } else {
                binder.coerce(asked, &Type::Text, query.span)?
            },
            searcher: searcher(binder, name)?,
        })
    }

    fn visual(&self, binder: &Binder) -> Result<Typed> {
        let stored = binder.optional_property(&self.node, &self.node.tables(), &embedding_name(self.span))?;
        let Some(stored) = stored else { return Typed::constant(&Value::Null, Type::Float) };
        let reader = self.reader(binder, Evidence::Visual, false);
        let cosine = cosine(as_vector(binder, stored, self.span)?, self.query_vector(&reader)?)?;
        self.log_odds(binder, reader, cosine, None)
    }

    fn text(&self, binder: &Binder) -> Result<Typed> {
        if self.query.ty == Type::Bytes {
            return Typed::constant(&Value::Null, Type::Float);
        }
        let text = text_of(binder, &self.node, "relevance", self.span)?;
        let texts = self.searcher.texts(binder.context.catalog, text.clone())?;
        let reader = self.reader(binder, Evidence::Text, texts.exist());
        let mut cosine = cosine(sentence_vector(self.node.clone(), &texts)?, self.query_vector(&reader)?)?;
        if self.searcher.search.is_monolingual {
            cosine = self.where_understood(cosine, text)?;
        }
        self.log_odds(binder, reader, cosine, Some(texts))
    }

    fn reader(&self, binder: &Binder, evidence: Evidence, has_text: bool) -> Reader {
        let (judge, guard) = (self.searcher.search.judge.clone(), binder.context.run.guard.clone());
        Reader { judge, guard, evidence, has_text }
    }

    fn query_vector(&self, reader: &Reader) -> Result<Typed> {
        let reader = reader.clone();
        vector_lists("read", self.query.clone(), move |queries| {
            let vector = |query| Ok(reader.read(query)?.and_then(|it| it.vector.as_deref().map(Arc::from)));
            queries.iter().map(vector).collect()
        })
    }

    /// Caps the cosines of texts in a language that the model lacks. Only high ones are looked at.
    fn where_understood(&self, cosine: Typed, text: Property) -> Result<Typed> {
        let (judge, returns) = (self.searcher.search.judge.clone(), (Type::Float, DataType::Float32));
        let capped =
            Typed::computed("understood", vec![cosine, self.node.clone()], returns, move |it, rows| {
                let (cosines, nodes) = (it[0].to_array(rows)?, it[1].to_array(rows)?);
                let cosines = cosines.as_primitive::<Float32Type>();
                let is_high = |cosine: Option<f32>| cosine.is_some_and(|it| it > DOUBTFUL_COSINE);
                let nodes: &UInt64Array = nodes.as_primitive();
                let high = nodes.iter().zip(cosines).map(|(node, it)| node.filter(|_| is_high(it))).collect();
                let understood = text.per_element(&high, true, |share| {
                    share.table.with_texts(share.column, &share.rows, |texts| judge.understands(texts))
                })?;
                let cap =
                    |(cosine, is_understood)| if is_understood { cosine } else { Some(DOUBTFUL_COSINE) };
                Ok(Arc::new(cosines.iter().zip(understood).map(cap).collect::<Float32Array>()))
            })?;
        Ok(capped.shaped(Shape::RISING))
    }

    fn log_odds(
        &self,
        binder: &Binder,
        reader: Reader,
        cosine: Typed,
        texts: Option<Texts>,
    ) -> Result<Typed> {
        let catalog = binder.context.catalog;
        let [sound, screen_text] = [SOUND_LABEL, SCREEN_TEXT_LABEL].map(|label| catalog.with_label(label));
        let (scale, ty) = (Scale { reader, sound, screen_text, texts }, self.query.ty.clone());
        let arguments = vec![self.node.clone(), self.query.clone()];
        let lines = Typed::derived(arguments, Type::list(Type::Float), Scale::arrow(), |it, volatility| {
            Lines::call(scale, ty, it, volatility)
        })?;
        let log_odds = Typed::of_arrays("evidence", vec![cosine, lines], Type::Float, |arrays| {
            Ok(Scale::apply(&arrays[0], &arrays[1]))
        })?;
        Ok(log_odds.shaped(Shape::RISING))
    }
}
