//! Which of the language's types each Parquet column has, and which Arrow type it is decoded as on the way.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use datafusion::parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use datafusion::parquet::arrow::parquet_to_arrow_schema;
use datafusion::parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use datafusion::parquet::errors::Result;
use datafusion::parquet::file::metadata::{FileMetaData, ParquetMetaData};
use datafusion::parquet::schema::types::ColumnDescriptor;
use itertools::{Itertools, izip};

use crate::value::{Decimal, Name, Type};

#[derive(Debug)]
pub struct Column {
    pub name: Name,
    /// The type before any declaration.
    pub ty: Type,
    pub decoded: Field,
    /// Its number among the file's leaf columns, unless it is nested.
    pub leaf: Option<usize>,
    pub is_int96: bool,
    /// What it holds, if the language has no type for that. It then poses as text and fails when it is read.
    unreadable: Option<&'static str>,
}

impl Column {
    pub fn check_readable(&self) -> Result<(), String> {
        self.unreadable
            .map_or(Ok(()), |held| Err(format!("it holds {held}, which cannot be read; the other columns can")))
    }

    pub fn is_readable(&self) -> bool {
        self.unreadable.is_none()
    }
}

/// `declared` says which binary columns are text, as older writers leave them unmarked.
pub fn columns(footer: &FileMetaData, declared: &[(Name, Type)]) -> Result<Vec<Column>> {
    let descriptor = footer.schema_descr();
    let plain = parquet_to_arrow_schema(descriptor, None)?;
    let hinted = parquet_to_arrow_schema(descriptor, footer.key_value_metadata()).unwrap_or_else(|_| plain.clone());
    let mut leaves = vec![None; descriptor.root_schema().get_fields().len()];
    for leaf in 0..descriptor.num_columns() {
        leaves[descriptor.get_column_root_idx(leaf)] = Some(leaf);
    }
    // A group with no leaves has no Arrow field.
    let columns = izip!(plain.fields(), hinted.fields(), leaves.into_iter().flatten()).map(|(field, hinted, leaf)| {
        let name = Name::from(field.name().as_str());
        let stored = descriptor.column(leaf);
        let leaf = Some(leaf).filter(|_| !field.data_type().is_nested());
        let decoded = decoded_type(field.data_type(), hinted.data_type(), &stored);
        let ty = language_type(&decoded, &stored, declared.contains(&(name.clone(), Type::Text)));
        Column {
            name,
            unreadable: ty.as_ref().err().copied(),
            ty: ty.unwrap_or(Type::Text),
            decoded: Field::clone(field).with_data_type(decoded),
            leaf,
            is_int96: leaf.is_some() && stored.physical_type() == Physical::INT96,
        }
    });
    Ok(columns.collect())
}

pub fn decoding(
    footer: &Arc<ParquetMetaData>,
    columns: &[Column],
    int96_unit: TimeUnit,
) -> Result<ArrowReaderMetadata> {
    let fields = columns.iter().map(|column| match column.decoded.clone() {
        field if column.is_int96 => field.with_data_type(DataType::Timestamp(int96_unit, None)),
        field => field,
    });
    let options = ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields.collect_vec())));
    ArrowReaderMetadata::try_new(footer.clone(), options)
}

/// `hinted` is the type in the schema that Arrow writers embed. It matters only where Parquet has no such type.
fn decoded_type(plain: &DataType, hinted: &DataType, stored: &ColumnDescriptor) -> DataType {
    match plain {
        DataType::Int32 | DataType::Int64 if hinted.is_temporal() => hinted.clone(),
        // The decoder checks UTF-8 only under this annotation; other text is checked when it is converted.
        DataType::Utf8 if stored.converted_type() == ConvertedType::UTF8 => DataType::Utf8View,
        DataType::Binary => DataType::BinaryView,
        _ => plain.clone(),
    }
}

fn language_type(decoded: &DataType, stored: &ColumnDescriptor, is_declared_text: bool) -> Result<Type, &'static str> {
    use DataType::*;
    Ok(match decoded {
        Null => Type::Null,
        Boolean => Type::Bool,
        _ if decoded.is_integer() => Type::Int,
        _ if decoded.is_floating() => Type::Float,
        Decimal128(_, scale) | Decimal256(_, scale) => match u8::try_from(*scale) {
            Ok(scale @ ..=Decimal::DIGITS) => Type::Decimal(scale),
            _ => return Err("decimals of more than 38 places"),
        },
        Date32 | Date64 => Type::Date,
        Timestamp(..) => Type::Timestamp,
        Utf8 | Utf8View | Time32(_) | Time64(_) => Type::Text,
        BinaryView if is_declared_text || stored.converted_type() == ConvertedType::ENUM => Type::Text,
        FixedSizeBinary(16) if stored.logical_type_ref() == Some(&LogicalType::Uuid) => Type::Text,
        Duration(_) | Interval(_) => return Err("durations"),
        _ if decoded.is_nested() => return Err("nested values"),
        _ => return Err("binary data"),
    })
}
