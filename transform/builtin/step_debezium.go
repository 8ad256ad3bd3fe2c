package builtin

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/kafkarelay/kafka-relay/internal/jsondoc"
	"github.com/kafkarelay/kafka-relay/internal/lazyrecord"
	"github.com/kafkarelay/kafka-relay/internal/step"
	"github.com/kafkarelay/kafka-relay/transform"
	"github.com/kafkarelay/kafka-relay/transform/builtin/internal/debezium"
	"github.com/kafkarelay/kafka-relay/transform/schema/connect"
)

type debeziumOptions struct {
	Deletes      string `enum:"tombstone,drop,flag" default:"tombstone" help:"What a delete event becomes. flag keeps the old row, with __deleted."`
	Others       string `enum:"fail,drop" default:"fail" help:"The policy for events without a row, such as truncates and heartbeats."`
	EmptyUpdates string `yaml:"empty_updates" enum:"fail,drop" default:"fail" help:"The policy for a MongoDB update without its document."`
}

// debeziumStep is one worker's debezium step.
type debeziumStep struct {
	debeziumOptions
	wrappers      *wrapperDecoder
	before, after rowImage
	deletedFlag   jsondoc.Path
	addFlag       *connect.Edit
	inferRow      *connect.Edit
}

// rowImage is the before or after member of a change event.
type rowImage struct {
	name    string
	extract *connect.Edit
}

func newRowImage(name string) rowImage {
	path, _ := jsondoc.ParsePath(name) // plain ASCII
	return rowImage{name, connect.ExtractField(path, false)}
}

func newDebeziumEdit(options debeziumOptions, s *builtinStep) (edit, error) {
	s.schemaEdit = nil
	r := &debeziumStep{wrappers: newWrapperDecoder(s.part)}
	if s.part == lazyrecord.Key {
		if options != (debeziumOptions{}) {
			return nil, errors.New("takes no options with in: key")
		}
		return r.editKey, nil
	}
	r.Deletes = s.chooseOption("deletes", options.Deletes)
	r.Others = s.chooseOption("others", options.Others)
	r.EmptyUpdates = s.chooseOption("empty_updates", options.EmptyUpdates)
	s.keepsDeletedRows = r.Deletes == "flag"
	if r.Deletes != "tombstone" {
		// Debezium follows each delete event with a tombstone, which would delete the row anyway.
		s.tombstones = cmp.Or(s.tombstones, "drop")
	}
	r.before = newRowImage(beforeMember)
	r.after = newRowImage(afterMember)
	r.deletedFlag, _ = jsondoc.ParsePath(deletedMember) // plain ASCII
	r.addFlag = connect.SetField(r.deletedFlag, connect.TypeRule{To: connect.Boolean})
	r.inferRow = connect.RewriteFields([]jsondoc.Path{nil}, connect.TypeRule{To: connect.Inferred})
	return r.editValue, nil
}

const deletedMember = "__deleted"

// deleteKeyHeaders removes the headers in which Debezium copies the old or new key when a primary key changes.
// Steps on the key do not edit these copies, so they would leak the data that such a step redacts.
func deleteKeyHeaders(record *transform.Record) {
	record.DeleteHeader("__debezium.oldkey")
	record.DeleteHeader("__debezium.newkey")
}

// unwrap strips any Kafka Connect wrapper. It returns the root, and the metadata with the schema from that wrapper or
// from an earlier decode step.
func (r *debeziumStep) unwrap(w *workspace) (jsondoc.Node, step.PartMetadata, error) {
	deleteKeyHeaders(w.Record)
	root, decoded, err := r.wrappers.unwrap(w)
	if decoded != nil {
		return root, step.PartMetadata{Connect: decoded}, err
	}
	return root, w.readMetadata(r.wrappers.part), err
}

func (r *debeziumStep) editKey(w *workspace) error {
	key, metadata, err := r.unwrap(w)
	if err != nil || key == 0 {
		return err
	}
	if metadata.Connect != nil {
		w.setMetadata(lazyrecord.Key, metadata)
	}
	if metadata.Type != nil {
		return nil // a later encode needs a key that still matches its registered schema
	}
	err = cmp.Or(debezium.DecodeMongoKey(&w.Document, key), debezium.DecodeDecimals(&w.Document, key))
	return wrapPartError(lazyrecord.Key, err)
}

func (r *debeziumStep) editValue(w *workspace) error {
	root, metadata, err := r.unwrap(w)
	if err != nil {
		return err
	}
	if w.Kind(root) == jsondoc.Null { // some converters write a tombstone as JSON null
		w.SetBytes(lazyrecord.Value, nil)
		return lazyrecord.ErrTombstone
	}
	event := debezium.ReadEvent(&w.Document, root)
	switch {
	case event.Kind == debezium.Unknown:
		return errors.New("the value is not a change to a row, nor any other event that Debezium writes; " +
			"if it is inside another envelope, extract it first")
	case event.Kind == debezium.Metadata && r.Others == "fail":
		return errors.New("the value is not a change to a row, with op c, u, r or d; " +
			"to drop truncates, heartbeats and other metadata events, add others: drop")
	case event.Kind == debezium.EmptyUpdate && r.EmptyUpdates == "fail":
		return errors.New("the MongoDB update has no document in after. With the connector's capture.mode " +
			"change_streams_update_full, the document has since been deleted, so add empty_updates: drop")
	case event.Kind == debezium.Upsert:
		return r.extractRow(w, root, event.After, r.after, metadata)
	case event.Kind == debezium.Delete && r.Deletes == "flag":
		return r.extractRow(w, root, event.Before, r.before, metadata)
	case event.Kind == debezium.Delete && r.Deletes == "tombstone":
		w.SetBytes(lazyrecord.Value, nil)
	default:
		w.Record.Drop()
	}
	return nil
}

// extractRow replaces the change event at root with row, which is the event's member that image describes.
func (r *debeziumStep) extractRow(
	w *workspace, root, row jsondoc.Node, image rowImage, metadata step.PartMetadata,
) (err error) {
	kind := w.Kind(row)
	isDelete := image == r.before
	isDocument := kind == jsondoc.String
	switch {
	case isDocument:
		err = debezium.DecodeMongoDocument(&w.Document, row)
	case kind == jsondoc.Null && isDelete: // MongoDB sends no old document by default
		row = root
		err = w.SetJSON(root, []byte("{}"))
		metadata.IsEmptyRow = true
	case kind != jsondoc.Object:
		return errors.New("the change has no row in " + image.name)
	case metadata.Type == nil:
		err = debezium.DecodeDecimals(&w.Document, row)
	}
	if err != nil {
		return fmt.Errorf("the row %w", err)
	}
	w.Move(root, row)
	metadata.IsDelete = isDelete
	if metadata.Connect != nil {
		metadata.Connect = metadata.Connect.Apply(image.extract)
		if isDocument || metadata.IsEmptyRow {
			metadata.Connect = metadata.Connect.Apply(r.inferRow)
		}
		if r.Deletes == "flag" {
			metadata.Connect = metadata.Connect.Apply(r.addFlag)
		}
	}
	if metadata != (step.PartMetadata{}) {
		w.setMetadata(lazyrecord.Value, metadata)
	}
	if r.Deletes == "flag" {
		flag := content{jsondoc.Boolean, strconv.AppendBool(w.emptyBuffer(), isDelete)}
		_, err = setAtPath(w, root, r.deletedFlag, flag)
	}
	return err
}
