//! Writes a policy's parameters as constant arrays.

use std::collections::HashMap;

/// A number, as the file stores it.
#[derive(Clone, Copy)]
pub(super) enum Number {
    I8,
    I16,
    U16,
    I32,
    U32,
    /// A word that is best read in hexadecimal, as a scale is.
    Hex,
}

impl Number {
    fn bytes(self) -> usize {
        match self {
            Self::I8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::Hex => 4,
        }
    }

    fn literal(self, bytes: &[u8]) -> String {
        let word = bytes.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte));
        match self {
            Self::I8 => (word as i8).to_string(),
            Self::I16 => (word as i16).to_string(),
            // C has no negative literals, and 2147483648 does not fit.
            Self::I32 if word as i32 == i32::MIN => "INT32_MIN".into(),
            Self::I32 => (word as i32).to_string(),
            Self::U16 | Self::U32 => word.to_string(),
            Self::Hex => format!("{word:#010x}"),
        }
    }
}

/// The C type of an array's items, and the numbers that make one. An item of several is a struct.
pub(super) struct Item(pub &'static str, pub &'static [Number]);

impl Item {
    pub(super) fn bytes(&self) -> usize {
        self.1.iter().map(|number| number.bytes()).sum()
    }
}

/// The arrays that have been defined so far.
#[derive(Default)]
pub(super) struct Constants {
    pub text: String,
    /// The flash that they take.
    pub bytes: usize,
    /// Layers may share their parameters, so each array is known by its type and its contents.
    names: HashMap<(&'static str, Vec<u8>), String>,
}

impl Constants {
    /// Defines an array from its bytes in the file, unless there is an equal one. Returns what points to it in C.
    pub(super) fn array(&mut self, name: String, item @ &Item(kind, numbers): &Item, bytes: &[u8]) -> String {
        if bytes.is_empty() {
            return "NULL".into();
        }
        let key = (kind, bytes.to_vec());
        if let Some(earlier) = self.names.get(&key) {
            return earlier.clone();
        }
        let size = item.bytes();
        // A line of weights is then one tile.
        let per_line = if size <= 2 { 16 } else { (32 / size).max(1) };
        let count = bytes.len() / size;
        self.text += &format!("\nstatic const {kind} {name}[{count}] IN_FLASH WORD_ALIGNED = {{\n");
        for line in bytes.chunks(per_line * size) {
            let items: Vec<String> = line.chunks(size).map(|bytes| initialiser(numbers, bytes)).collect();
            self.text += &format!("  {},\n", items.join(", "));
        }
        self.text += "};\n";
        self.bytes += bytes.len();
        self.names.insert(key, name.clone());
        name
    }

    /// Defines one struct from its initialiser, and returns what points to it in C.
    pub(super) fn record(&mut self, name: String, kind: &str, fields: &str) -> String {
        self.text += &format!("\nstatic const {kind} {name} IN_FLASH = {{{fields}}};\n");
        format!("&{name}")
    }
}

fn initialiser(numbers: &[Number], mut bytes: &[u8]) -> String {
    let literal =
        |number: &Number| number.literal(bytes.split_off(..number.bytes()).expect("items are whole"));
    match &numbers.iter().map(literal).collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        fields => format!("{{{}}}", fields.join(", ")),
    }
}
