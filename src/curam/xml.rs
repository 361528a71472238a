//! XML as a tree of elements that know their place. Names lose their namespace prefix, values
//! their padding. A DTD is never read, so only the predefined entities exist.

use std::borrow::Cow;

use encoding_rs::UTF_8;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesRef, BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::Findings;
use crate::base::Text;
use crate::base::wording::quote;
use crate::rules::Limits;

/// Decodes by the byte order mark, or else the declaration, or else as UTF-8.
pub fn decode<'a>(bytes: &'a [u8], findings: &mut Findings) -> Cow<'a, str> {
    let declared = match Reader::from_reader(bytes.trim_ascii_start()).read_event() {
        Ok(Event::Decl(declaration)) => declaration.encoder(),
        _ => None,
    };
    // A declaration that can be read as ASCII is not in UTF-16, whatever it says.
    let (text, encoding, lossy) = declared.unwrap_or(UTF_8).output_encoding().decode(bytes);
    if lossy || text.contains('\0') {
        let message = format!(
            "this is not {} text; save the file as UTF-8, or name its encoding in the first \
             line, as in <?xml version=\"1.0\" encoding=\"ISO-8859-1\"?>",
            encoding.name()
        );
        findings.error(text.find([char::REPLACEMENT_CHARACTER, '\0']).unwrap_or(0), message);
    }
    text
}

/// The elements in document order. Being flat, it is built and dropped without recursion.
pub struct Tree(Vec<ElementData>);

struct ElementData {
    name: Text,
    attributes: Box<[(Text, Text)]>,
    text: Text,
    at: usize,
    parent: Option<usize>,
    /// The index after its last descendant.
    end: usize,
}

impl Tree {
    /// Stops at the first error, as nothing after it can be trusted.
    pub fn parse(text: &str, limits: &Limits, findings: &mut Findings) -> Option<Self> {
        Self::build(text, limits).map_err(|(at, message)| findings.error(at, message)).ok()
    }

    fn build(text: &str, limits: &Limits) -> Result<Self, (usize, String)> {
        let mut reader = Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        let mut entries: Vec<ElementData> = Vec::new();
        let mut open: Vec<usize> = Vec::new();
        loop {
            let at = reader.buffer_position() as usize;
            let event = (reader.read_event())
                .map_err(|error| (reader.error_position() as usize, ill_formed(&error)))?;
            let content = match event {
                Event::Start(_) if open.len() >= limits.nesting => {
                    let message = format!(
                        "the XML is nested deeper than max_nesting, which is {}; flatten it, or \
                         raise the setting",
                        limits.nesting
                    );
                    return Err((at, message));
                }
                Event::Start(_) if open.is_empty() && !entries.is_empty() => {
                    let message = "a second root element; put both inside one, or in two files";
                    return Err((at, message.to_owned()));
                }
                Event::Start(tag) => {
                    let entry = ElementData::new(&tag, at, open.last().copied());
                    open.push(entries.len());
                    entries.push(entry.map_err(|message| (at, message))?);
                    continue;
                }
                Event::End(_) => {
                    if let Some(index) = open.pop() {
                        entries[index].end = entries.len();
                    }
                    continue;
                }
                Event::Text(text) => text.xml10_content(),
                Event::CData(text) => text.xml10_content(),
                Event::GeneralRef(name) => entity(&name).map_err(|message| (at, message))?,
                Event::Eof => break,
                _ => continue,
            };
            if let Some(&index) = open.last() {
                let text = &mut entries[index].text;
                text.push_str(if text.is_empty() { content.trim_start() } else { &content });
            }
        }
        match open.last().map(|&index| &entries[index]) {
            Some(ElementData { at, name, .. }) => {
                Err((*at, format!("{} is never closed; is the file cut short?", quote(name))))
            }
            None if entries.is_empty() => {
                Err((0, "no XML element; expected a Cúram process or activity".to_owned()))
            }
            None => Ok(Self(entries)),
        }
    }

    pub fn root(&self) -> Element<'_> {
        Element { tree: self, index: 0 }
    }
}

impl ElementData {
    fn new(tag: &BytesStart<'_>, at: usize, parent: Option<usize>) -> Result<Self, String> {
        let mut attributes = Vec::new();
        for attribute in tag.attributes() {
            let attribute = attribute.map_err(|error| ill_formed(&error))?;
            let value = match attribute.normalized_value(XmlVersion::Implicit1_0) {
                Ok(value) => value,
                Err(quick_xml::Error::Escape(_)) => return Err(unknown_entity(&attribute.value)),
                Err(error) => return Err(ill_formed(&error)),
            };
            if attribute.key.as_namespace_binding().is_none() {
                let name = attribute.key.local_name().into_inner();
                attributes.push((name.into(), value.trim().into()));
            }
        }
        let name = tag.local_name().into_inner().into();
        Ok(Self { name, attributes: attributes.into(), text: Text::default(), at, parent, end: 0 })
    }
}

fn entity(name: &BytesRef<'_>) -> Result<Cow<'static, str>, String> {
    match name.resolve_char_ref() {
        Ok(Some(character)) => Ok(character.to_string().into()),
        Ok(None) if let Some(text) = resolve_xml_entity(name) => Ok(text.into()),
        _ => Err(unknown_entity(&format!("&{};", &**name))),
    }
}

fn unknown_entity(text: &str) -> String {
    format!(
        "{} has an entity that XML does not predefine, and no others are expanded; write the \
         text itself, with &amp; for an ampersand",
        quote(text)
    )
}

fn ill_formed(error: &impl ToString) -> String {
    // The parser's messages repeat names from the file, at any length.
    let cause: String = error.to_string().chars().take(200).collect();
    format!("not well-formed XML: {cause}; correct the markup here")
}

#[derive(Clone, Copy)]
pub struct Element<'a> {
    tree: &'a Tree,
    index: usize,
}

impl<'a> Element<'a> {
    fn entry(self) -> &'a ElementData {
        &self.tree.0[self.index]
    }

    pub fn name(self) -> &'a str {
        &self.entry().name
    }

    /// The byte offset of its start tag.
    pub fn at(self) -> usize {
        self.entry().at
    }

    /// Its own text, unless that is blank.
    pub fn text(self) -> Option<&'a str> {
        Some(self.entry().text.trim()).filter(|text| !text.is_empty())
    }

    pub fn attribute_names(self) -> impl Iterator<Item = &'a str> {
        self.entry().attributes.iter().map(|(name, _)| name.as_str())
    }

    /// The value of an attribute, unless that is blank.
    pub fn attribute(self, name: &str) -> Option<&'a str> {
        let (_, value) = self.entry().attributes.iter().find(|(given, _)| given == name)?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }

    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        let parent = |element: &Self| Some(Self { index: element.entry().parent?, ..*element });
        std::iter::successors(parent(&self), parent)
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        let within = move |index| (index < self.entry().end).then_some(Self { index, ..self });
        std::iter::successors(within(self.index + 1), move |child| within(child.entry().end))
    }

    pub fn children_named(self, name: &'static str) -> impl Iterator<Item = Self> {
        self.children().filter(move |child| child.name() == name)
    }

    /// Itself and everything inside it that has the name, in document order.
    pub fn find_all(self, name: &'static str) -> impl Iterator<Item = Self> {
        let all = (self.index..self.entry().end).map(move |index| Self { index, ..self });
        all.filter(move |element| element.name() == name)
    }
}
