// A seeded texture or surface, from `SHAPE/TEXEL[/OPTION]...`, such as `2d/u8x4/linear/wrap/normalized`.
#pragma once
#include <algorithm>

#include "driver.h"
#include "values.h"

class Image {
public:
    explicit Image(const string &text) : words(split(text, '/')) {
        static const std::map<string, CUarray_format> formats = {
            {"u8", CU_AD_FORMAT_UNSIGNED_INT8},   {"u16", CU_AD_FORMAT_UNSIGNED_INT16},
            {"u32", CU_AD_FORMAT_UNSIGNED_INT32}, {"s8", CU_AD_FORMAT_SIGNED_INT8},
            {"s16", CU_AD_FORMAT_SIGNED_INT16},   {"s32", CU_AD_FORMAT_SIGNED_INT32},
            {"f16", CU_AD_FORMAT_HALF},           {"f32", CU_AD_FORMAT_FLOAT}};
        string channel = split(words.at(1), 'x')[0];
        ValueType texel(words[1]);
        channel_values = texel.is_float && !has("wild") ? channel + "/-4..4" : channel;
        texel_bytes = texel.width() / 8;
        layout.Format = formats.at(channel);
        layout.NumChannels = texel.count;
        layout.Width = is_cube() ? 8 : has("even") ? 16 : has("wide") ? 5000 : 13;
        layout.Height = has("1d") || has("a1d") || has("buffer") ? 0 : is_cube() || has("even") ? 8 : 7;
        layout.Depth = has("cube") ? 6 : has("acube") ? 12 : has("3d") || has("a1d") || has("a2d") ? 5 : 0;
        if (words[0][0] == 'a') layout.Flags |= CUDA_ARRAY3D_LAYERED;
        if (is_cube()) layout.Flags |= CUDA_ARRAY3D_CUBEMAP;
        if (has("gather")) layout.Flags |= CUDA_ARRAY3D_TEXTURE_GATHER;
    }

    Bits texture() {
        CUDA_TEXTURE_DESC sampling = {};
        for (CUaddress_mode &mode : sampling.addressMode) {
            mode = has("wrap")     ? CU_TR_ADDRESS_MODE_WRAP
                   : has("mirror") ? CU_TR_ADDRESS_MODE_MIRROR
                   : has("border") ? CU_TR_ADDRESS_MODE_BORDER
                                   : CU_TR_ADDRESS_MODE_CLAMP;
        }
        sampling.filterMode = has("linear") ? CU_TR_FILTER_MODE_LINEAR : CU_TR_FILTER_MODE_POINT;
        sampling.mipmapFilterMode = has("blend") ? CU_TR_FILTER_MODE_LINEAR : CU_TR_FILTER_MODE_POINT;
        sampling.maxMipmapLevelClamp = has("mipmapped") ? LEVELS - 1 : 0;
        if (has("normalized")) sampling.flags |= CU_TRSF_NORMALIZED_COORDINATES;
        if (has("integer")) sampling.flags |= CU_TRSF_READ_AS_INTEGER;
        for (int i = 0; i < 4 && has("coloured"); i++) sampling.borderColor[i] = 0.25f * float(i + 1);
        CUDA_RESOURCE_DESC source = resource();
        CUtexObject handle;
        CHECK(cuTexObjectCreate(&handle, &source, &sampling, nullptr));
        return handle;
    }

    Bits surface() {
        layout.Flags |= CUDA_ARRAY3D_SURFACE_LDST;
        CUDA_RESOURCE_DESC source = resource();
        CUsurfObject handle;
        CHECK(cuSurfObjectCreate(&handle, &source));
        return handle;
    }

    vector<char> contents() const {
        CUDA_MEMCPY3D copy = extent(0);
        vector<char> bytes(copy.WidthInBytes * copy.Height * copy.Depth);
        copy.srcMemoryType = CU_MEMORYTYPE_ARRAY, copy.srcArray = array;
        copy.dstMemoryType = CU_MEMORYTYPE_HOST, copy.dstHost = bytes.data();
        CHECK(cuMemcpy3D(&copy));
        return bytes;
    }

private:
    static constexpr int LEVELS = 3, PITCH = 512;
    vector<string> words;
    string channel_values;
    size_t texel_bytes;
    CUDA_ARRAY3D_DESCRIPTOR layout = {};
    CUarray array = nullptr;

    bool has(const string &word) const { return std::count(words.begin(), words.end(), word); }
    bool is_cube() const { return has("cube") || has("acube"); }

    CUDA_MEMCPY3D extent(int level) const {
        CUDA_MEMCPY3D copy = {};
        copy.srcPitch = copy.dstPitch = copy.WidthInBytes = (layout.Width >> level) * texel_bytes;
        copy.srcHeight = copy.dstHeight = copy.Height = std::max<size_t>(layout.Height >> level, 1);
        copy.Depth = std::max<size_t>(layout.Depth >> (has("3d") ? level : 0), 1);
        return copy;
    }

    void fill(CUarray target, int level) const {
        CUDA_MEMCPY3D copy = extent(level);
        vector<char> bytes = packed_values(channel_values, level, copy.WidthInBytes * copy.Height * copy.Depth);
        copy.srcMemoryType = CU_MEMORYTYPE_HOST, copy.srcHost = bytes.data();
        copy.dstMemoryType = CU_MEMORYTYPE_ARRAY, copy.dstArray = target;
        CHECK(cuMemcpy3D(&copy));
    }

    CUDA_RESOURCE_DESC resource() {
        CUDA_RESOURCE_DESC source = {};
        if (has("buffer")) {
            size_t size = layout.Width * texel_bytes;
            source.resType = CU_RESOURCE_TYPE_LINEAR;
            source.res.linear = {upload(packed_values(channel_values, 0, size)), layout.Format, layout.NumChannels,
                                 size};
        } else if (has("pitched")) {
            CUdeviceptr rows = upload(packed_values(channel_values, 0, PITCH * layout.Height));
            source.resType = CU_RESOURCE_TYPE_PITCH2D;
            source.res.pitch2D = {rows, layout.Format, layout.NumChannels, layout.Width, layout.Height, PITCH};
        } else if (has("mipmapped")) {
            source.resType = CU_RESOURCE_TYPE_MIPMAPPED_ARRAY;
            CHECK(cuMipmappedArrayCreate(&source.res.mipmap.hMipmappedArray, &layout, LEVELS));
            for (int level = 0; level < LEVELS; level++) {
                CHECK(cuMipmappedArrayGetLevel(&array, source.res.mipmap.hMipmappedArray, level));
                fill(array, level);
            }
        } else {
            CHECK(cuArray3DCreate(&array, &layout));
            fill(array, 0);
            source.resType = CU_RESOURCE_TYPE_ARRAY;
            source.res.array.hArray = array;
        }
        return source;
    }
};
