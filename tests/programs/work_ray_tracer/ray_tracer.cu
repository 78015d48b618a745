// Traces rays through a scene of objects with virtual functions, made with `new` on the device.
#include "work.h"

struct Vec {
    float x, y, z;
    __device__ Vec operator+(Vec b) const { return {x + b.x, y + b.y, z + b.z}; }
    __device__ Vec operator*(float k) const { return {x * k, y * k, z * k}; }
    __device__ float dot(Vec b) const { return x * b.x + y * b.y + z * b.z; }
    __device__ Vec unit() const { return *this * (1 / sqrtf(dot(*this))); }
};

struct Ray {
    Vec origin, direction;
};

struct Shape {
    __device__ virtual ~Shape() {}
    // Negative for a miss.
    __device__ virtual float distance(const Ray &ray) const = 0;
    __device__ virtual Vec normal(Vec point) const = 0;
    __device__ virtual bool is_mirror() const { return false; }
};

struct Sphere : Shape {
    Vec centre;
    __device__ explicit Sphere(Vec centre) : centre(centre) {}
    __device__ float distance(const Ray &ray) const override {
        Vec offset = ray.origin + centre * -1;
        float along = offset.dot(ray.direction), square = along * along - offset.dot(offset) + 1;
        return square < 0 ? -1 : -along - sqrtf(square);
    }
    __device__ Vec normal(Vec point) const override { return (point + centre * -1).unit(); }
};

struct Floor : Shape {
    __device__ float distance(const Ray &ray) const override { return -(ray.origin.y + 1.03f) / ray.direction.y; }
    __device__ Vec normal(Vec) const override { return {0, 1, 0}; }
    __device__ bool is_mirror() const override { return true; }
};

constexpr int SHAPES = 3, WIDTH = 60, HEIGHT = 20;

__global__ void build(Shape **scene) {
    int i = threadIdx.x;
    scene[i] = i == 0 ? static_cast<Shape *>(new Floor) : new Sphere({2.3f * i - 3.5f, 0, 3.0f + i});
}

__global__ void demolish(Shape **scene) { delete scene[threadIdx.x]; }

__device__ float brightness(Shape **scene, Ray ray, int bounces) {
    const Shape *nearest = nullptr;
    float least = 1e9f;
    for (int i = 0; i < SHAPES; i++) {
        float distance = scene[i]->distance(ray);
        if (distance > 1e-3f && distance < least) least = distance, nearest = scene[i];
    }
    if (!nearest) return 0;
    Vec point = ray.origin + ray.direction * least, normal = nearest->normal(point);
    if (!nearest->is_mirror() || bounces == 0) return 0.55f + 0.44f * normal.dot(Vec{-1, 2, -1}.unit());
    return 0.13f +
           0.5f * brightness(scene, {point, ray.direction + normal * (-2 * ray.direction.dot(normal))}, bounces - 1);
}

__global__ void render(Shape **scene, char *picture) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= WIDTH || y >= HEIGHT) return;
    Vec direction = Vec{(x - 29.5f) / 45, (6.5f - y) / 22, 1}.unit();
    picture[y * WIDTH + x] = "'.:-=+*#%@"[int(brightness(scene, {{0, 0, 0}, direction}, 2) * 10)];
}

int main() {
    CHECK(cudaDeviceSetLimit(cudaLimitStackSize, 4096));
    DeviceBuffer<Shape *> scene(SHAPES);
    DeviceBuffer<char> picture(WIDTH * HEIGHT);
    build<<<1, SHAPES>>>(scene);
    render<<<dim3(4, 3), dim3(16, 8)>>>(scene, picture);
    demolish<<<1, SHAPES>>>(scene);
    std::vector<char> rows = picture.read();
    for (int y = 0; y < HEIGHT; y++) printf("%.*s\n", WIDTH, &rows[y * WIDTH]);
}
