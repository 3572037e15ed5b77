"""Small images and PDFs, made on the spot."""

import io

import PIL.Image


def image(size=(40, 20), kind="PNG", colour="red", mode="RGB", **options):
    buffer = io.BytesIO()
    PIL.Image.new(mode, size, colour).save(buffer, kind, **options)
    return buffer.getvalue()


def picture_in(data):
    return PIL.Image.open(io.BytesIO(data))


def pdf(*pages, password=None, padding=0):
    """A PDF with one line of text on each page."""
    from pypdf import PdfWriter
    from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

    def entries(**fields):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in fields.items()})

    font = entries(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    writer = PdfWriter()
    for words in pages:
        page = writer.add_blank_page(300, 200)
        page[NameObject("/Resources")] = entries(Font=entries(F=font))
        content = DecodedStreamObject()
        content.set_data(f"BT /F 12 Tf 20 100 Td ({words}) Tj ET".encode())
        page.replace_contents(content)
    if padding:
        writer.add_attachment("padding", bytes(padding))
    if password:
        writer.encrypt(password, algorithm="RC4-128")
    buffer = io.BytesIO()
    writer.write(buffer)
    return buffer.getvalue()
