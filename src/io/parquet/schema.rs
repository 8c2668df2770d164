//! Which Arrow type each Parquet column is decoded as.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, TimeUnit};
use itertools::Itertools;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::parquet_to_arrow_schema;
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaData;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};

use crate::io::columnar::{Mark, children};

/// `leaves` are those of the file's own schema, where the footer's is [`without_intervals`].
pub fn decoding(
    footer: &Arc<ParquetMetaData>,
    leaves: &[ColumnDescPtr],
    int96_unit: TimeUnit,
) -> Result<ArrowReaderMetadata> {
    let file = footer.file_metadata();
    let plain = parquet_to_arrow_schema(file.schema_descr(), None)?;
    let hinted = parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata());
    let (hinted, mut leaves) = (hinted.as_ref().unwrap_or(&plain), leaves.iter());
    let fields = plain.fields().iter().zip(hinted.fields());
    let fields = fields.map(|(plain, hinted)| decoded(plain, hinted, &mut leaves, int96_unit)).collect_vec();
    ArrowReaderMetadata::try_new(footer.clone(), ArrowReaderOptions::new().with_schema(Arc::new(Schema::new(fields))))
}

/// `hinted` is the field in the schema that Arrow writers embed. It matters only for what Parquet cannot say.
fn decoded(plain: &Field, hinted: &Field, leaves: &mut std::slice::Iter<ColumnDescPtr>, int96_unit: TimeUnit) -> Field {
    let inner = children(plain.data_type()).into_iter().zip(children(hinted.data_type()));
    let mut inner = inner.map(|(plain, hinted)| Arc::new(decoded(plain, hinted, leaves, int96_unit))).collect_vec();
    let mut mark = Mark::of(hinted);
    let data_type = match plain.data_type() {
        DataType::Struct(_) => DataType::Struct(inner.into()),
        DataType::List(_) => DataType::List(inner.remove(0)),
        DataType::Map(_, is_sorted) => DataType::Map(inner.remove(0), *is_sorted),
        plain => {
            let stored = leaves.next().expect("each field that is not nested is a leaf");
            match (stored.converted_type(), stored.logical_type_ref()) {
                (ConvertedType::ENUM, _) => mark = Some(Mark::Text),
                (ConvertedType::INTERVAL, _) => mark = Some(Mark::Interval),
                (_, Some(LogicalType::Uuid)) => mark = Some(Mark::Uuid),
                _ => {}
            }
            match plain {
                _ if stored.physical_type() == Physical::INT96 => DataType::Timestamp(int96_unit, None),
                DataType::Int32 | DataType::Int64 if hinted.data_type().is_temporal() => hinted.data_type().clone(),
                // The decoder checks UTF-8 only under this annotation; other text is checked when it is converted.
                DataType::Utf8 if stored.converted_type() == ConvertedType::UTF8 => DataType::Utf8View,
                DataType::Binary => DataType::BinaryView,
                _ => plain.clone(),
            }
        }
    };
    let field = Field::new(plain.name(), data_type, plain.is_nullable());
    mark.into_iter().fold(field, |field, mark| mark.put_on(field))
}

/// The schema with its intervals as bare bytes, if it has any. The decoder would drop their months.
pub fn without_intervals(schema: &SchemaDescriptor) -> Result<Option<SchemaDescriptor>> {
    fn strip(node: &TypePtr) -> Result<TypePtr> {
        let basic_info = node.get_basic_info().clone();
        Ok(Arc::new(match &**node {
            Type::GroupType { fields, .. } => {
                Type::GroupType { basic_info, fields: fields.iter().map(strip).try_collect()? }
            }
            _ if basic_info.converted_type() != ConvertedType::INTERVAL => return Ok(node.clone()),
            _ => Type::primitive_type_builder(node.name(), Physical::FIXED_LEN_BYTE_ARRAY)
                .with_repetition(basic_info.repetition())
                .with_length(12)
                .build()?,
        }))
    }
    let has_any = schema.columns().iter().any(|leaf| leaf.converted_type() == ConvertedType::INTERVAL);
    has_any.then(|| Ok(SchemaDescriptor::new(strip(&schema.root_schema_ptr())?))).transpose()
}
