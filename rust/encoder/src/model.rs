//! An encoder's weights, their file, and how texts are shared among threads.

use std::io;
use std::path::Path;

use arrow::buffer::Buffer;
use mmkg_kernels::{Buffers, Storable, in_parallel, threads_for, wake_threads};

use crate::block::BLOCK;
use crate::linear::Linear;
use crate::pass::Pass;
use crate::{Norm, file};

const NAME: &str = "encoder";
/// Texts that have this many tokens together keep a core busy for as long as the weights take to arrive.
const GROUP_TOKENS: usize = 48;

/// Those of a linear layer, with a row of weights for each output, or of a norm.
pub struct Parameters {
    /// What the inputs are multiplied by.
    pub weight: Vec<f32>,
    /// What is then added.
    pub bias: Vec<f32>,
}

/// What the weights do not say.
#[derive(Clone, Copy)]
pub struct Design {
    /// The heads of attention.
    pub heads: usize,
    /// Whether what a layer adds to is its normalised input, as in BERT, and not its plain input.
    pub keeps_norms: bool,
    /// Whether a text's vector is its last token's, and not the sum of all its tokens'.
    pub takes_last_token: bool,
}

/// Attention and then a feed-forward network with GELU, each after a norm.
pub struct Layer {
    pub(crate) attention_norm: Norm,
    pub(crate) feed_norm: Norm,
    pub(crate) query: Linear,
    pub(crate) key: Linear,
    pub(crate) value: Linear,
    pub(crate) attention_out: Linear,
    pub(crate) feed_in: Linear,
    pub(crate) feed_out: Linear,
}

impl Layer {
    /// The linear layers are the query, key, value and output of attention, and then the network's two.
    /// `None` unless their inputs and outputs are multiples of 32.
    pub fn new(norms: [Norm; 2], linears: [Parameters; 6]) -> Option<Self> {
        Self::of(norms, linears.map(Linear::new))
    }

    fn of([attention_norm, feed_norm]: [Norm; 2], linears: [Option<Linear>; 6]) -> Option<Self> {
        let [Some(query), Some(key), Some(value), Some(attention_out), Some(feed_in), Some(feed_out)] =
            linears
        else {
            return None;
        };
        Some(Self { attention_norm, feed_norm, query, key, value, attention_out, feed_in, feed_out })
    }

    fn linears(&self) -> [&Linear; 6] {
        [&self.query, &self.key, &self.value, &self.attention_out, &self.feed_in, &self.feed_out]
    }

    fn fits(&self, width: usize, hidden: usize) -> bool {
        let square = (width, width);
        [self.attention_norm.width(), self.feed_norm.width()] == [width; 2]
            && self.linears().map(|it| (it.inputs(), it.outputs()))
                == [square, square, square, square, (width, hidden), (hidden, width)]
    }
}

impl Storable for Layer {
    fn buffers(&self) -> Vec<Buffer> {
        let norms = [&self.attention_norm, &self.feed_norm].into_iter().flat_map(Storable::buffers);
        norms.chain(self.linears().into_iter().flat_map(Storable::buffers)).collect()
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        let norms = [Norm::from_buffers(buffers)?, Norm::from_buffers(buffers)?];
        Self::of(norms, std::array::from_fn(|_| Linear::from_buffers(buffers)))
    }
}

/// From the embedded tokens of texts to a vector for each text.
pub struct Encoder {
    pub(crate) design: Design,
    pub(crate) layers: Vec<Layer>,
    pub(crate) last_norm: Norm,
}

impl Encoder {
    /// `None` unless the layers have one shape, and each head has whole blocks of channels.
    pub fn new(design: Design, layers: Vec<Layer>, last_norm: Norm) -> Option<Self> {
        let (width, hidden) = (last_norm.width(), layers.first()?.feed_in.outputs());
        (width.is_multiple_of(design.heads * BLOCK) && layers.iter().all(|it| it.fits(width, hidden)))
            .then_some(Self { design, layers, last_norm })
    }

    /// Writes a file for [`Self::open`].
    pub fn save(&self, path: &Path) -> io::Result<()> {
        file::save(path, NAME, self)
    }

    /// Maps a file, and verifies all of it.
    pub fn open(path: &Path) -> io::Result<Self> {
        file::open(path, NAME)
    }

    /// The channels of a token, and of a text's vector.
    pub fn width(&self) -> usize {
        self.last_norm.width()
    }

    /// The texts' vectors, one after another. `None` unless each text is one or more whole tokens.
    pub fn encode(&self, texts: &[&[f32]]) -> Option<Vec<f32>> {
        let width = self.width();
        texts.iter().all(|text| !text.is_empty() && text.len().is_multiple_of(width)).then_some(())?;
        let mut vectors = vec![0.0; texts.len() * width];
        let (mut groups, mut rest) = (vec![], (texts, &mut vectors[..]));
        while !rest.0.is_empty() {
            let (texts, vectors) = rest;
            let count = (1..texts.len()).find(|&it| self.tokens(&texts[..it]) >= GROUP_TOKENS);
            let count = count.unwrap_or(texts.len());
            let (own, others) = vectors.split_at_mut(count * width);
            groups.push((&texts[..count], own));
            rest = (&texts[count..], others);
        }
        let threads = threads_for(self.work(texts));
        if groups.len() >= threads || texts.is_empty() {
            in_parallel(threads, groups.into_iter(), |(texts, vectors)| Pass::run(self, texts, 1, vectors));
        } else {
            let threads = threads.min(self.design.heads);
            wake_threads(threads);
            Pass::run(self, texts, threads, &mut vectors);
        }
        Some(vectors)
    }

    fn tokens(&self, texts: &[&[f32]]) -> usize {
        texts.iter().map(|text| text.len() / self.width()).sum()
    }

    /// In the values that a scan reads in that time. Reading the weights costs about as much as 16 tokens.
    fn work(&self, texts: &[&[f32]]) -> usize {
        let weights: usize =
            self.layers.iter().flat_map(Layer::linears).map(|it| it.inputs() * it.outputs()).sum();
        weights / 128 * (self.tokens(texts) + 16)
    }
}

impl Storable for Encoder {
    fn buffers(&self) -> Vec<Buffer> {
        let Design { heads, keeps_norms, takes_last_token } = self.design;
        let numbers =
            vec![self.layers.len() as u64, heads as u64, keeps_norms.into(), takes_last_token.into()];
        let layers = self.layers.iter().flat_map(Storable::buffers);
        [numbers.into()].into_iter().chain(layers).chain(self.last_norm.buffers()).collect()
    }

    fn from_buffers(buffers: &mut Buffers) -> Option<Self> {
        let [layers, heads, keeps_norms, takes_last_token] = buffers.numbers()?;
        let design = Design {
            heads: heads as usize,
            keeps_norms: keeps_norms > 0,
            takes_last_token: takes_last_token > 0,
        };
        let layers = (0..layers).map(|_| Layer::from_buffers(buffers)).collect::<Option<_>>()?;
        Self::new(design, layers, Norm::from_buffers(buffers)?)
    }
}
