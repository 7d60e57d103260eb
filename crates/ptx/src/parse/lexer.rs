//! Tokens, one at a time and borrowed from the text, so that a function's body can be read again
//! from its position when it is first needed.

use super::{Result, invalid};

/// A place in a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TextPosition {
    pub offset: u32,
    pub line: u32,
}

impl TextPosition {
    pub const START: TextPosition = TextPosition { offset: 0, line: 1 };
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Name,
    /// A word after a dot: a directive, a type or a modifier. The token's text omits the dot.
    Dotted,
    Number,
    /// The token's text omits the quotes.
    String,
    Punctuation(u8),
    /// A string or comment that never ends, or a character that PTX has no use for.
    Stray,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub at: TextPosition,
}

/// A text being read, with one token of lookahead.
#[derive(Clone)]
pub struct Cursor<'a> {
    text: &'a str,
    offset: usize,
    line: u32,
    pub token: Token<'a>,
}

const IN_WORD: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0_u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$';
        byte += 1;
    }
    table
};

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, at: TextPosition) -> Cursor<'a> {
        let token = Token {
            kind: Kind::End,
            text: "",
            at,
        };
        let mut cursor = Cursor {
            text,
            offset: at.offset as usize,
            line: at.line,
            token,
        };
        if text[cursor.offset..].starts_with('\u{feff}') {
            cursor.offset += '\u{feff}'.len_utf8();
        }
        cursor.advance();
        cursor
    }

    fn byte(&self, offset: usize) -> u8 {
        self.text.as_bytes().get(offset).copied().unwrap_or(0)
    }

    fn word_end(&self, mut offset: usize) -> usize {
        while IN_WORD[self.byte(offset) as usize] {
            offset += 1;
        }
        offset
    }

    #[inline(never)]
    fn line_end(&self, offset: usize) -> usize {
        let rest = &self.text.as_bytes()[offset..];
        offset
            + rest
                .iter()
                .position(|&byte| byte == b'\n' || byte == b'\r')
                .unwrap_or(rest.len())
    }

    /// Whether a preprocessor has left `#line 5 "a.cu"` or `# 5 "a.cu"` here.
    #[cold]
    fn is_line_marker(&self, offset: usize) -> bool {
        let rest = self.text[offset + 1..].trim_start_matches([' ', '\t']);
        rest.starts_with("line") || rest.starts_with(|first: char| first.is_ascii_digit())
    }

    /// Where the next token starts.
    #[inline(always)]
    fn skip_blanks(&mut self) -> usize {
        let mut offset = self.offset;
        loop {
            let byte = self.byte(offset);
            if byte > b' ' && byte != b'/' && byte != b'#' {
                return offset;
            }
            match (byte, self.byte(offset + 1)) {
                (b' ' | b'\t' | 0x0b | 0x0c, _) | (b'\r', b'\n') => offset += 1,
                (b'\n' | b'\r', _) => (offset, self.line) = (offset + 1, self.line + 1),
                (b'/', b'/') => offset = self.line_end(offset),
                (b'#', _) if self.is_line_marker(offset) => offset = self.line_end(offset),
                (b'/', b'*') => {
                    let Some((comment, _)) = self.text[offset + 2..].split_once("*/") else {
                        return offset;
                    };
                    self.line += comment.matches('\n').count() as u32;
                    offset += comment.len() + 4;
                }
                _ => return offset,
            }
        }
    }

    /// Returns the current token and reads the next.
    #[inline(always)]
    pub fn advance(&mut self) -> Token<'a> {
        let current = self.token;
        self.scan();
        current
    }

    fn scan(&mut self) {
        let start = self.skip_blanks();
        let next = self.byte(start + 1);
        let (kind, end) = match self.byte(start) {
            0 => (Kind::End, start),
            b'0'..=b'9' => (Kind::Number, self.number_end(start)),
            b'.' if IN_WORD[next as usize] => {
                let mut end = self.word_end(start + 1);
                while self.byte(end) == b':' && self.byte(end + 1) == b':' {
                    end = self.word_end(end + 2);
                }
                (Kind::Dotted, end)
            }
            b'%' if IN_WORD[next as usize] => (Kind::Name, self.word_end(start + 1)),
            byte if IN_WORD[byte as usize] => (Kind::Name, self.word_end(start)),
            b'"' => self
                .string_end(start)
                .map_or((Kind::Stray, start + 1), |end| (Kind::String, end)),
            b'/' if next == b'*' => (Kind::Stray, start + 2),
            byte if byte.is_ascii_punctuation() => (Kind::Punctuation(byte), start + 1),
            _ => (Kind::Stray, self.text.ceil_char_boundary(start + 1)),
        };
        let text = match kind {
            Kind::Dotted => &self.text[start + 1..end],
            Kind::String => &self.text[start + 1..end - 1],
            _ => &self.text[start..end],
        };
        self.offset = end;
        let at = TextPosition {
            offset: start as u32,
            line: self.line,
        };
        self.token = Token { kind, text, at };
    }

    #[inline(never)]
    fn number_end(&self, start: usize) -> usize {
        let mut end = self.word_end(start);
        if self.byte(end) == b'.' {
            end = self.word_end(end + 1);
        }
        let decimal = !matches!(self.byte(start + 1) | 0x20, b'x' | b'f' | b'd');
        if decimal && self.byte(end - 1) | 0x20 == b'e' && matches!(self.byte(end), b'+' | b'-') {
            end = self.word_end(end + 1);
        }
        end
    }

    #[inline(never)]
    fn string_end(&self, start: usize) -> Option<usize> {
        let mut offset = start + 1;
        loop {
            match self.byte(offset) {
                0 | b'\n' => return None,
                b'"' => return Some(offset + 1),
                b'\\' => offset += 2,
                _ => offset += 1,
            }
        }
    }

    /// Skips from the `{` that is the current token to just after its `}`.
    pub fn skip_braces(&mut self) -> Result<()> {
        let opening = self.token.at;
        let mut depth = 1_usize;
        while depth > 0 {
            let rest = &self.text.as_bytes()[self.offset..];
            let notable = |byte: &u8| matches!(byte, b'{' | b'}' | b'/' | b'"' | b'\r');
            // Whole chunks are searched without branches, which vectorizes.
            let dull = rest
                .chunks(32)
                .take_while(|chunk| !chunk.iter().fold(false, |any, byte| any | notable(byte)));
            let mut length = dull.map(<[u8]>::len).sum();
            length += rest[length..]
                .iter()
                .take_while(|byte| !notable(byte))
                .count();
            self.line += rest[..length].iter().filter(|&&byte| byte == b'\n').count() as u32;
            self.offset += length;
            self.advance();
            match self.token.kind {
                Kind::Punctuation(b'{') => depth += 1,
                Kind::Punctuation(b'}') => depth -= 1,
                Kind::End => return invalid(opening, "this `{` is never closed"),
                _ => {}
            }
        }
        self.advance();
        Ok(())
    }

    /// Skips the rest of the current token's line.
    pub fn skip_line(&mut self) {
        self.offset = self.line_end(self.offset);
        self.advance();
    }

    /// Skips up to the next `;`, and leaves it as the current token.
    pub fn skip_statement(&mut self) {
        while !self.at(b';') && self.token.kind != Kind::End {
            self.advance();
        }
    }

    /// The byte that directly follows the current token.
    pub fn following(&self) -> u8 {
        self.byte(self.offset)
    }

    #[inline(always)]
    pub fn at(&self, punctuation: u8) -> bool {
        self.token.kind == Kind::Punctuation(punctuation)
    }

    #[inline(always)]
    pub fn eat(&mut self, punctuation: u8) -> bool {
        self.at(punctuation) && {
            self.advance();
            true
        }
    }

    pub fn eat_dotted(&mut self, word: &str) -> bool {
        self.token.kind == Kind::Dotted && self.token.text == word && {
            self.advance();
            true
        }
    }

    #[inline(always)]
    pub fn expect(&mut self, punctuation: u8) -> Result<()> {
        if self.eat(punctuation) {
            Ok(())
        } else {
            self.expected(&format!("`{}`", punctuation as char))
        }
    }

    #[inline(always)]
    pub fn expect_kind(&mut self, kind: Kind, what: &str) -> Result<Token<'a>> {
        if self.token.kind == kind {
            Ok(self.advance())
        } else {
            self.expected(what)
        }
    }

    /// Fails at the current token, which is not `what`.
    #[cold]
    pub fn expected<T>(&self, what: &str) -> Result<T> {
        let text: String = self
            .token
            .text
            .chars()
            .take(60)
            .flat_map(char::escape_debug)
            .collect();
        let found = match (self.token.kind, self.token.text) {
            (Kind::End, _) => "the end of the text".into(),
            (Kind::Stray, "/*") => "a comment that never ends".into(),
            (Kind::Stray, "\"") => "a string that never ends".into(),
            (Kind::String, _) => "a string".into(),
            (Kind::Dotted, _) => format!("`.{text}`"),
            _ => format!("`{text}`"),
        };
        invalid(self.token.at, format!("expected {what}, found {found}"))
    }
}
