//! Reads a pickle as inert data. A call is only written down, with its arguments: nothing is looked up or run.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};

const MAX_INSTRUCTIONS: usize = 1 << 20;
const CUT_SHORT: &str = "its pickle is damaged or cut short";

/// An unpickled object. Objects refer to each other by index, so that deep nesting or sharing cannot exhaust the stack
/// or the memory.
enum Object<'a> {
    Nothing,
    Number(f64),
    /// A byte string or a text.
    Bytes(&'a [u8]),
    /// A class or a function.
    Name {
        module: &'a [u8],
        name: &'a [u8],
    },
    /// A tuple, a list or a set, or a dictionary's keys and values in turn.
    Items(Vec<usize>),
    Call {
        callee: usize,
        arguments: usize,
        state: Option<usize>,
        items: Vec<usize>,
    },
}

pub(super) struct Pickle<'a> {
    objects: Vec<Object<'a>>,
    root: usize,
    /// The bytes after it.
    pub rest: &'a [u8],
}

/// One object of a pickle.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    objects: &'a [Object<'a>],
    index: usize,
}

#[derive(Default)]
struct Machine<'a> {
    rest: &'a [u8],
    objects: Vec<Object<'a>>,
    stack: Vec<usize>,
    marks: Vec<usize>,
    memo: HashMap<u64, usize>,
}

impl<'a> Pickle<'a> {
    pub(super) fn read(bytes: &'a [u8]) -> Result<Self> {
        ensure!(bytes.first() == Some(&0x80), "it holds no pickle of protocol 2 or later");
        let mut machine = Machine { rest: bytes, ..Machine::default() };
        for _ in 0..MAX_INSTRUCTIONS {
            let code = machine.number(1).context(CUT_SHORT)? as u8;
            if code == b'.' {
                return Ok(Self {
                    root: machine.stack.pop().context(CUT_SHORT)?,
                    objects: machine.objects,
                    rest: machine.rest,
                });
            }
            machine.step(code).with_context(|| format!("{CUT_SHORT}, at the instruction {code:#04x}"))?;
        }
        bail!("its pickle is over the limit of {MAX_INSTRUCTIONS} instructions")
    }

    pub(super) fn root(&self) -> Node<'_> {
        Node { objects: &self.objects, index: self.root }
    }
}

impl<'a> Machine<'a> {
    fn take(&mut self, count: u64) -> Option<&'a [u8]> {
        self.rest.split_off(..count.try_into().ok()?)
    }

    fn number(&mut self, bytes: u64) -> Option<u64> {
        Some(self.take(bytes)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Reads a length of `length_bytes` bytes, and then that many bytes.
    fn counted(&mut self, length_bytes: u64) -> Option<&'a [u8]> {
        self.number(length_bytes).and_then(|length| self.take(length))
    }

    fn line(&mut self) -> Option<&'a [u8]> {
        let length = self.rest.iter().position(|&byte| byte == b'\n')?;
        self.take(length as u64 + 1).map(|line| &line[..length])
    }

    fn pop(&mut self, count: usize) -> Option<Vec<usize>> {
        Some(self.stack.split_off(self.stack.len().checked_sub(count)?))
    }

    fn pop_to_mark(&mut self) -> Option<Vec<usize>> {
        let mark = self.marks.pop()?;
        self.pop(self.stack.len().checked_sub(mark)?)
    }

    /// Runs one instruction, or returns `None` if it is damaged. The codes are those of Python's `pickletools`.
    fn step(&mut self, code: u8) -> Option<()> {
        let object = match code {
            b'N' => Object::Nothing,
            0x88 | 0x89 => Object::Number(f64::from(code == 0x88)),
            b'K' => Object::Number(self.number(1)? as f64),
            b'M' => Object::Number(self.number(2)? as f64),
            b'J' => Object::Number((self.number(4)? as i32).into()),
            b'G' => Object::Number(f64::from_bits(self.number(8)?.swap_bytes())),
            0x8a | 0x8b => {
                let digits = self.counted(if code == 0x8a { 1 } else { 4 })?;
                let sign = if digits.last() >= Some(&0x80) { -1.0 } else { 0.0 };
                Object::Number(
                    digits.iter().rev().fold(sign, |number, &digit| 256.0 * number + f64::from(digit)),
                )
            }
            b'U' | b'C' | 0x8c => Object::Bytes(self.counted(1)?),
            b'T' | b'B' | b'X' => Object::Bytes(self.counted(4)?),
            0x8d | 0x8e | 0x96 => Object::Bytes(self.counted(8)?),
            b'c' => Object::Name { module: self.line()?, name: self.line()? },
            0x93 => match self.pop(2).map(|names| (&self.objects[names[0]], &self.objects[names[1]]))? {
                (Object::Bytes(module), Object::Bytes(name)) => Object::Name { module, name },
                _ => return None,
            },
            b')' | b']' | b'}' | 0x8f => Object::Items(Vec::new()),
            0x85..=0x87 => Object::Items(self.pop(usize::from(code - 0x84))?),
            b't' | b'l' | b'd' | 0x91 => Object::Items(self.pop_to_mark()?),
            b'R' | 0x81 | 0x92 => {
                let operands = self.pop(if code == 0x92 { 3 } else { 2 })?;
                Object::Call { callee: operands[0], arguments: operands[1], state: None, items: Vec::new() }
            }
            _ => return self.rearrange(code),
        };
        self.stack.push(self.objects.len());
        self.objects.push(object);
        Some(())
    }

    /// Runs an instruction that makes no object.
    fn rearrange(&mut self, code: u8) -> Option<()> {
        match code {
            0x80 | 0x95 => drop(self.take(if code == 0x80 { 1 } else { 8 })?),
            // A persistent id is left as it is, and so is a buffer that is marked read-only.
            b'Q' | 0x98 => {}
            b'(' => self.marks.push(self.stack.len()),
            b'0' => drop(self.pop(1)?),
            b'1' => drop(self.pop_to_mark()?),
            b'2' => self.stack.push(*self.stack.last()?),
            b'q' | b'r' | 0x94 => {
                let key = if code == 0x94 {
                    self.memo.len() as u64
                } else {
                    self.number(if code == b'q' { 1 } else { 4 })?
                };
                self.memo.insert(key, *self.stack.last()?);
            }
            b'h' | b'j' => {
                let key = self.number(if code == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&key)?);
            }
            b'a' | b's' | b'e' | b'u' | 0x90 => {
                let added = if code == b'a' || code == b's' {
                    self.pop(1 + usize::from(code == b's'))
                } else {
                    self.pop_to_mark()
                }?;
                let (Object::Items(items) | Object::Call { items, .. }) =
                    &mut self.objects[*self.stack.last()?]
                else {
                    return None;
                };
                items.extend(added);
            }
            b'b' => {
                let given = self.stack.pop();
                let Object::Call { state, .. } = &mut self.objects[*self.stack.last()?] else { return None };
                *state = given;
            }
            _ => return None,
        }
        Some(())
    }
}

impl<'a> Node<'a> {
    fn at(self, index: usize) -> Self {
        Self { index, ..self }
    }

    pub(super) fn is_none(self) -> bool {
        matches!(self.objects[self.index], Object::Nothing)
    }

    pub(super) fn number(self) -> Option<f64> {
        if let Object::Number(number) = self.objects[self.index] { Some(number) } else { None }
    }

    pub(super) fn bytes(self) -> Option<&'a [u8]> {
        if let Object::Bytes(bytes) | Object::Name { name: bytes, .. } = self.objects[self.index] {
            Some(bytes)
        } else {
            None
        }
    }

    pub(super) fn text(self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    /// Returns the module and the name of a class, or of an instance's class, joined by a dot.
    pub(super) fn class(self) -> Option<String> {
        let index = match self.objects[self.index] {
            Object::Call { callee, .. } => callee,
            _ => self.index,
        };
        let Object::Name { module, name } = self.objects[index] else { return None };
        Some(format!("{}.{}", str::from_utf8(module).ok()?, str::from_utf8(name).ok()?))
    }

    pub(super) fn items(self) -> Vec<Self> {
        match &self.objects[self.index] {
            Object::Items(items) | Object::Call { items, .. } => {
                items.iter().map(|&item| self.at(item)).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Returns a dictionary's entries that have texts as their keys.
    pub(super) fn entries(self) -> Vec<(&'a str, Self)> {
        self.items().as_chunks().0.iter().filter_map(|[key, value]| Some((key.text()?, *value))).collect()
    }

    /// Returns the name of what was to be called, and its arguments.
    pub(super) fn call(self) -> Option<(&'a str, Vec<Self>)> {
        let Object::Call { callee, arguments, .. } = self.objects[self.index] else { return None };
        Some((self.at(callee).text()?, self.at(arguments).items()))
    }

    pub(super) fn state(self) -> Option<Self> {
        let Object::Call { state, .. } = self.objects[self.index] else { return None };
        state.map(|state| self.at(state))
    }

    /// Looks up a dictionary's entry, or an instance's attribute.
    pub(super) fn get(self, key: &str) -> Option<Self> {
        let mut entries = self.entries().into_iter().chain(self.state().into_iter().flat_map(Self::entries));
        entries.find(|(known, _)| *known == key).map(|(_, value)| value)
    }
}
