//! What changes from one run of a cached plan to the next.

use std::hash::BuildHasher;
use std::sync::Arc;

use crate::guard::{Guard, Limits};
use ahash::{AHashMap, RandomState};
use datafusion::common::ScalarValue;
use itertools::Itertools;
use parking_lot::Mutex;

use crate::error::{Result, refuse};
use crate::value::{Type, Value, encode};

/// Texts or images that a model is given at once.
const EMBEDDING_BATCH: usize = 32;

/// What an [`Embedder`] is given.
pub enum Content<'a> {
    /// Words.
    Texts(Vec<&'a str>),
    /// The bytes of picture files.
    Images(Vec<&'a [u8]>),
}

/// The model that made a graph's vectors.
pub trait Embedder: Send + Sync {
    /// One vector for each text or image.
    fn embed(&self, content: Content) -> datafusion::error::Result<Vec<Vec<f32>>>;
}

#[derive(Default)]
struct State {
    parameters: Vec<ScalarValue>,
    started: i64,
    held: AHashMap<usize, ScalarValue>,
    /// By a digest of the model and the text or image, so that payloads are not held.
    embeddings: AHashMap<[u64; 2], Arc<[f32]>>,
}

/// A plan's functions hold its `Run`, and read their parameters from it as they execute.
#[derive(Default)]
pub(crate) struct Run {
    pub guard: Arc<Guard>,
    state: Mutex<State>,
    hashers: [RandomState; 2],
    /// Held while the model runs, so that two threads never embed the same thing.
    embedding: Mutex<()>,
}

impl Run {
    pub fn start(&self, parameters: &[&Value], types: &[Type], limits: Limits) -> Result<()> {
        let scalar = |(value, ty): (&&Value, _)| Ok(ScalarValue::try_from_array(&encode(&[value], ty)?, 0)?);
        let parameters = parameters.iter().zip(types).map(scalar).collect::<Result<_>>()?;
        *self.state.lock() =
            State { parameters, started: chrono::Utc::now().timestamp_micros(), ..Default::default() };
        self.guard.arm(limits);
        Ok(())
    }

    pub fn finish(&self) {
        *self.state.lock() = State::default();
        self.guard.arm(Limits::default());
    }

    pub fn parameter(&self, number: usize) -> ScalarValue {
        self.state.lock().parameters[number].clone()
    }

    /// Keeps a value that the rest of the plan reads as a constant.
    pub fn hold(&self, slot: usize, value: ScalarValue) {
        self.state.lock().held.insert(slot, value);
    }

    pub fn held(&self, slot: usize) -> Option<ScalarValue> {
        self.state.lock().held.get(&slot).cloned()
    }

    /// The time that the whole query takes as now, in microseconds.
    pub fn now(&self) -> i64 {
        self.state.lock().started
    }

    /// The vector of each text or image, and `None` for anything else. Each is embedded once.
    pub fn embed(&self, embedder: &dyn Embedder, items: &[Value]) -> Result<Vec<Option<Arc<[f32]>>>> {
        let model = std::ptr::from_ref(embedder).addr();
        let digest = |item: &Value| match item {
            Value::Text(text) => {
                Some(self.hashers.each_ref().map(|hasher| BuildHasher::hash_one(hasher, (model, 0, text))))
            }
            Value::Bytes(bytes) => {
                Some(self.hashers.each_ref().map(|hasher| BuildHasher::hash_one(hasher, (model, 1, bytes))))
            }
            _ => None,
        };
        let digests: Vec<_> = items.iter().map(digest).collect();
        let _embedding = self.embedding.lock();
        let is_new = |digest: &[u64; 2]| !self.state.lock().embeddings.contains_key(digest);
        let new = digests.iter().zip(items).filter_map(|(digest, item)| Some((digest.filter(is_new)?, item)));
        let (texts, images): (Vec<_>, Vec<_>) =
            new.unique_by(|it| it.0).partition(|it| matches!(it.1, Value::Text(_)));
        for batch in texts.chunks(EMBEDDING_BATCH).chain(images.chunks(EMBEDDING_BATCH)) {
            self.guard.check()?;
            let content = match batch[0].1 {
                Value::Text(_) => Content::Texts(batch.iter().map(|it| it.1.text()).try_collect()?),
                _ => Content::Images(
                    batch
                        .iter()
                        .filter_map(|it| if let Value::Bytes(it) = it.1 { Some(&it[..]) } else { None })
                        .collect(),
                ),
            };
            let vectors = embedder.embed(content)?;
            if vectors.len() != batch.len() {
                refuse!("the model gave {} vectors for {} inputs", vectors.len(), batch.len());
            }
            let held = self.state.lock().embeddings.len() + batch.len();
            self.guard.admit(held * size_of_val(vectors[0].as_slice()))?;
            self.state
                .lock()
                .embeddings
                .extend(batch.iter().map(|it| it.0).zip(vectors.into_iter().map(Arc::from)));
        }
        let state = self.state.lock();
        Ok(digests.iter().map(|digest| state.embeddings.get(digest.as_ref()?).cloned()).collect())
    }
}
